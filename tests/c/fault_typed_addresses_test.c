// Addresses work as people type them, and a name with several addresses is tried until one answers.
#include "harness.h"

#include <dlfcn.h>
#include <netdb.h>

// Stands in for the resolver, which gives "several" three loopback addresses.
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    __typeof__(&getaddrinfo) resolve = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, "several") != 0)
        return resolve(name, service, hints, found);
    const char *hosts[] = {"127.0.0.2", "127.0.0.3", "127.0.0.4"};
    for (size_t i = 0; i < COUNT(hosts); i++) {
        CHECK_EQ(resolve(hosts[i], service, hints, found), 0);
        while (*found)
            found = &(*found)->ai_next;
    }
    return 0;
}

static const struct form {
    const char *listen, *connect;
} forms[] =
    {
        {"localhost:%d", "localhost:%d"},
        {"LOCALHOST:%d", "LocalHost:%d"},
        {"  localhost:%d  ", "\tlocalhost : %d "},
        {"localhost:%d\n", "localhost:%d\r\n"},
        {"*:%d", "localhost:%d"},
        {":%d", "*:%d"},
        {"0.0.0.0:%d", "127.0.0.1:%d"},
        {"rdma://localhost:%d", "RDMA://localhost:%d/"},
        {"several:%d", "several:%d"},
        {"127.0.0.4:%d", "several:%d"},
        {"[::1]:%d", "rdma://[::1]:%d"},
},
  *form;

static void meet_there(side *self) {
    char address[100];
    rdk_conn *conn;
    if (self->is_server) {
        snprintf(address, sizeof address, form->listen, 0);
        CHECK_OK(rdk_listen(address, &self->options, &self->listener));
        tell(self, &(int){rdk_listener_port(self->listener)}, sizeof(int));
        conn = join(self);
    } else {
        hear(self, &self->port, sizeof self->port);
        snprintf(address, sizeof address, form->connect, self->port);
        CHECK_OK(rdk_connect(address, &self->options, &conn));
    }
    part(self, conn);
}

static void open_domains(side *self) {
    const char *hosts[] = {"localhost", " LOCALHOST\n", "rdma://localhost", "localhost:7471", "*",
                           "[::1]",     "::1"};
    for (size_t i = 0; i < COUNT(hosts); i++) {
        rdk_domain *domain;
        CHECK_OK(rdk_domain_open(hosts[i], &self->options, &domain));
        rdk_domain_close(domain);
    }
}

void test(void) {
    run_alone(BY_CM | FRAMED, open_domains);
    for (form = forms; form < forms + COUNT(forms); form++) {
        if (strchr(form->listen, '[') && !test_host6())
            skip("this machine has no IPv6; the rest passed");
        printf("%s and %s\n", form->listen, form->connect);
        run_pair(BY_LISTENER | FRAMED, meet_there, meet_there);
    }
}
