# Writes each entry of docs/api.md as a page of section 3. It needs only awk, and so does installing.
#
#   awk -v folder=FOLDER -v version=VERSION -f man-pages.awk docs/api.md

function emit(line) { print line > page }

function literal(text) {
    gsub(/-/, "\\-", text)
    return text
}

# Sets code in bold, and notes the pages that it names.
function prose(text,    result, code) {
    for (result = "\\&"; match(text, /`[^`]+`/); text = substr(text, RSTART + RLENGTH)) {
        code = substr(text, RSTART + 1, RLENGTH - 2)
        result = result substr(text, 1, RSTART - 1) "\\fB" literal(code) "\\fR"
        if (code ~ /^rdk_[a-z_]+$/ && code != name && !index(see_also, "\\fB" code "\\fR"))
            see_also = see_also ", \\fB" code "\\fR(3)"
    }
    return result text
}

function begin_page(    headline) {
    name = $2
    page = folder "/" name ".3"
    see_also = name == "rdmakit" ? "\\fBrdmakit\\fR(1)" : "\\fBrdmakit\\fR(3)"
    getline; getline summary; getline
    headline = summary
    gsub(/`|\. .*|\.$/, "", headline)
    emit(".TH " toupper(name) " 3 \"\" \"rdmakit " version "\" \"rdmakit Manual\"\n.nh\n.ad l")
    emit(".SH NAME\n" name " \\- " headline "\n.SH SYNOPSIS\n.nf\n.B #include <rdmakit.h>")
    getline
    if ($0 == "```c") {
        emit(".PP")
        while ((getline) > 0 && $0 != "```") emit("\\fB" $0 "\\fR")
        $0 = ""
    }
    emit(".fi\n.PP\n" prose("Link with `pkg-config --libs rdmakit`.") "\n.SH DESCRIPTION\n" prose(summary))
}

function end_page() {
    if (!page) return
    emit(".SH SEE ALSO\n" see_also)
    close(page)
    page = ""
}

{
    # An entry of one sentence is followed at once by the next heading.
    while (/^##/) {
        end_page()
        if (!/^### /) next
        begin_page()
    }
}

!page || !NF { next }

/^- (Errors|Buffers|Threads): / {
    emit(".SH " toupper(substr($2, 1, length($2) - 1)))
    sub(/^[^:]*: /, "")
    emit(prose(toupper(substr($0, 1, 1)) substr($0, 2)))
    next
}

# A link to an entry, or a field, an enumerator or a macro.
/^- (\[`|`[^`]*`(: |$))/ {
    if (sub(/^- \[/, "- ")) sub(/\]\([^)]*\)/, "(3)")
    term = $0
    sub(/: .*/, "", term)
    kept = see_also
    emit(".TP\n" prose(substr(term, 3)) "\n" prose(substr($0, length(term) + 3)))
    see_also = kept
    next
}

/^- / { emit(".IP \\(bu 2\n" prose(substr($0, 3))); next }

{ emit(".PP\n" prose($0)) }

END { end_page() }
