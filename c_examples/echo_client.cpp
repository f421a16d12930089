// Sends each word to echo_server, and prints the answer.
#include "example.h"

constexpr size_t message_size = 1024;

static void send_word(rdk_conn *conn, const char *word) {
    char text[message_size] = {};
    if (strlen(word) >= sizeof text)
        errx(1, "a word has at most %zu bytes", sizeof text - 1);
    strcpy(text, word);
    check(rdk_send(conn, text, sizeof text, RDK_FOREVER));
}

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "7472", 1, argc, "HOST [-p PORT] [WORD...]");

    rdk_options options = {};
    options.plain = true;
    rdk_conn *conn;
    check(rdk_connect(address, &options, &conn));
    for (int i = optind + 1; i < argc; i++) {
        char answer[message_size];
        send_word(conn, argv[i]);
        int len = check(rdk_recv(conn, answer, sizeof answer, RDK_FOREVER));
        printf("%.*s\n", len, answer);
    }
    send_word(conn, "BYE");
    check(rdk_close(conn));
}
