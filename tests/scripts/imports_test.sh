#!/usr/bin/env bash
# scripts/check-imports finds circles between files and between folders, and takes nothing else for one.
source "$(dirname "$0")/lib.sh"

cd "$scratch"
mkdir low
echo 'mod low; mod high; pub use high::High;' >lib.rs
echo 'mod a; mod b; pub use self::{a::A, b::B};' >low/mod.rs
echo 'use super::B; pub struct A(B);' >low/a.rs
printf '%s\n' 'pub struct B; // not crate::High' '#[cfg(test)]' 'mod tests {' '    use crate::High;' '}' >low/b.rs
echo 'use crate::low::{self, A}; pub struct High(A, low::B);' >high.rs
run "$root/scripts/check-imports" .

# circle FILE CODE WORDS: that code makes a circle, which is reported with the words.
circle() {
    cp "$1" saved
    echo "$2" >>"$1"
    try "$root/scripts/check-imports" .
    ((status == 1)) || fail "it missed the circle"
    expect "$3"
    mv saved "$1"
}

circle low/b.rs 'use super::{A as Renamed};' 'low::b uses super::A'
circle low/b.rs 'fn make() { crate::High::new(); }' 'low::b uses crate::High'
circle low/mod.rs 'use crate::high::*;' 'low uses crate::high'
