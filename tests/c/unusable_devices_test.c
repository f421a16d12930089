// A device or a limit that stands in the way is named, with the remedy.
#include "harness.h"
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

static void all_ports_down(side *self) {
    setenv("RDMAKIT_SOFT_DEVICES", "2", 1);
    setenv("RDMAKIT_SOFT_FAULT", "port-down", 1);
    rdk_domain *domain;
    CHECK_FAILS(rdk_domain_open(NULL, &self->options, &domain), RDK_ENODEV, "soft0:1: the port is down");
    CHECK_CONTAINS(rdk_last_error(), "soft1:1: the port is down");
}

static void bad_setting(side *self) {
    setenv("RDMAKIT_SOFT_PROFILE", "token-ring", 1);
    rdk_domain *domain;
    CHECK_FAILS(rdk_domain_open(NULL, &self->options, &domain), RDK_EINVAL, "token-ring");
}

static void little_locked_memory(side *self) {
    CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB}), 0);
    setenv("RDMAKIT_SOFT_LIMIT", "locked-memory=64K", 1);
    if (on_real_device())
        CHECK_EQ(setuid(65534), 0); // root is exempt from the limit
    rdk_qp *qp;
    CHECK_FAILS(rdk_qp_create(&self->options, &qp), RDK_ENOMEM, "limit is 64 KiB");
    CHECK_CONTAINS(rdk_last_error(), "of 563 KiB");
    CHECK_CONTAINS(rdk_last_error(), "LimitMEMLOCK");
}

static void missing_node(side *self) {
    // The guest's /dev is its own, but other tests use it, so this process gets a private view.
    CHECK_EQ(unshare(CLONE_NEWNS), 0);
    CHECK_EQ(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    CHECK_EQ(mount("none", "/dev/infiniband", "tmpfs", 0, NULL), 0);
    rdk_domain *domain;
    CHECK_FAILS(rdk_domain_open(NULL, &self->options, &domain), RDK_ENODEV, "uverbs0 is missing");
    CHECK_CONTAINS(rdk_last_error(), "RDMAKIT_DEVICE=soft");
}

void test(void) {
    run_alone(BY_HAND | FRAMED, little_locked_memory);
    if (on_real_device()) {
        run_alone(BY_HAND | FRAMED, missing_node);
    } else {
        run_alone(BY_HAND | FRAMED, all_ports_down);
        run_alone(BY_HAND | FRAMED, bad_setting);
    }
}
