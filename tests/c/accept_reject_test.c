// A server looks at each request, rejects one with a reason, and accepts one with the name of a region.
#include "harness.h"

enum { LEN = 5000 };

static rdk_request *next_request(rdk_listener *listener, const char *password) {
    rdk_request *request;
    const void *data;
    CHECK_OK(rdk_next_request(listener, PATIENCE, &request));
    // On RoCE a caller of a loopback address comes from the port's own.
    CHECK_CONTAINS(rdk_request_peer(request), has_profile() ? "127.0." : test_host());
    CHECK((size_t)CHECK_OK(rdk_request_private_data(request, &data)) > strlen(password));
    CHECK_EQ(strcmp(data, password), 0);
    return request;
}

static void server(side *self) {
    rdk_listener *listener = start_listening(self);
    rdk_request_reject(next_request(listener, "guess"), "wrong password");
    rdk_request_reject(next_request(listener, "another"), NULL);

    rdk_request *request = next_request(listener, "sesame");
    rdk_region *region;
    rdk_conn *conn;
    CHECK_OK(rdk_region_alloc(rdk_request_domain(request), LEN, RDK_REMOTE_READ, &region));
    fill_pattern(rdk_region_data(region), LEN, 1);
    rdk_remote remote = rdk_region_remote(region);
    CHECK_OK(rdk_request_accept(request, &remote, sizeof remote, &conn));
    part(self, conn);
    rdk_region_close(region);
}

static int call(side *self, const char *password, rdk_conn **conn) {
    self->options.private_data = password;
    self->options.private_data_len = strlen(password) + 1;
    return rdk_connect(server_address(self), &self->options, conn);
}

static void client(side *self) {
    rdk_conn *conn = NULL;
    CHECK_FAILS(call(self, "guess", &conn), RDK_EREFUSED, "wrong password");
    CHECK_FAILS(call(self, "another", &conn), RDK_EREFUSED, "rejected");
    CHECK(!conn);

    const void *remote;
    char buffer[LEN];
    CHECK_OK(call(self, "sesame", &conn));
    CHECK((size_t)CHECK_OK(rdk_conn_private_data(conn, &remote)) >= sizeof(rdk_remote));
    CHECK_OK(rdk_read(conn, buffer, LEN, remote, 0, PATIENCE));
    CHECK_PATTERN(buffer, LEN, 1);
    part(self, conn);
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE, server, client);
}
