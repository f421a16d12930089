#!/usr/bin/env bash
# The header stands alone, twice over, in strict C99 and C++11, and its calls link from both.
source "$(dirname "$0")/lib.sh"

cat >"$scratch/program.c" <<'PROGRAM'
#include <rdmakit.h>
#include <rdmakit.h>

typedef char remote_has_32_bytes[sizeof(rdk_remote) == 32 ? 1 : -1];

// Without parentheses, this would be `-(1[...])`.
static int before_the_end(const int *end) {
    return RDK_FOREVER[end] + RDK_OFF[end];
}

int main(void) {
    const int numbers[] = {1, 2, 0, 0, 0};
    return rdk_close(NULL) != 0 || rdk_listener_port(NULL) != RDK_EINVAL || before_the_end(numbers + 2) != 3;
}
PROGRAM

for compiler in "${CC:-cc} -x c -std=c99" "${CXX:-c++} -x c++ -std=c++11"; do
    # shellcheck disable=SC2086  # a command and its flags
    run $compiler -pedantic -Wall -Wextra -Werror -I"$root/include" "$scratch/program.c" -o "$scratch/program" \
        -L"$lib_dir" -Wl,-rpath,"$lib_dir" -lrdmakit
    run "$scratch/program"
done
