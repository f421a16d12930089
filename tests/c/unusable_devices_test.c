// A device that stands in the way is named, with the remedy, and nothing else is used in its place.
#include "harness.h"
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

static void all_ports_down(side *self) {
    setenv("RDMAKIT_SOFT_DEVICES", "2", 1);
    add_fault("port-down");
    rdk_domain *domain;
    CHECK_FAILS(rdk_domain_open(NULL, &self->options, &domain), RDK_ENODEV, "soft0:1: the port is down");
    CHECK_CONTAINS(rdk_last_error(), "soft1:1: the port is down");
}

static void bad_setting(side *self) {
    setenv("RDMAKIT_SOFT_PROFILE", "token-ring", 1);
    rdk_domain *domain;
    CHECK_FAILS(rdk_domain_open(NULL, &self->options, &domain), RDK_EINVAL, "token-ring");
}

// Empties a folder for this process alone, as other tests use it.
static void hide(const char *folder) {
    CHECK_EQ(unshare(CLONE_NEWNS), 0);
    CHECK_EQ(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    CHECK_EQ(mount("none", folder, "tmpfs", 0, NULL), 0);
}

static void expect_no_device(const char *cause, const char *remedy) {
    unsetenv("RDMAKIT_DEVICE");
    CHECK_FAILS(rdk_domain_open(NULL, NULL, &(rdk_domain *){0}), RDK_ENODEV, cause);
    CHECK_CONTAINS(rdk_last_error(), remedy);
    CHECK_CONTAINS(rdk_last_error(), "RDMAKIT_DEVICE=soft");
}

static void missing_node(side *self) {
    (void)self;
    hide("/dev/infiniband");
    expect_no_device("rxe0: /dev/infiniband/uverbs0 is missing", "--device /dev/infiniband");
}

static void forbidden_node(side *self) {
    (void)self;
    const char *path = "/dev/infiniband/uverbs0";
    struct stat node;
    CHECK_EQ(stat(path, &node), 0);
    hide("/dev/infiniband");
    CHECK_EQ(mknod(path, S_IFCHR | 0600, node.st_rdev), 0);
    CHECK_EQ(setuid(65534), 0);
    expect_no_device("rxe0: no permission to open /dev/infiniband/uverbs0", "join its group");
}

static void missing_provider(side *self) {
    (void)self;
    hide("/etc/libibverbs.d");
    expect_no_device("rxe0: libibverbs has no provider library", "install the ibverbs-providers package");
}

void test(void) {
    if (!on_real_device()) {
        run_alone(BY_CM | FRAMED, all_ports_down);
        run_alone(BY_CM | FRAMED, bad_setting);
        return;
    }
    need_guest();
    run_alone(BY_CM | FRAMED, missing_node);
    run_alone(BY_CM | FRAMED, forbidden_node);
    run_alone(BY_CM | FRAMED, missing_provider);
}
