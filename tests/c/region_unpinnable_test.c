// Memory that cannot be registered is refused by its own cause, of those that share the kernel's EFAULT.
#include "harness.h"

#include <sys/mman.h>

static void refuse(side *self) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    rdk_domain *domain;
    rdk_region *region;
    CHECK_OK(rdk_domain_open(self->host, &self->options, &domain));
    int file = memfd_create("short", 0);
    CHECK_EQ(ftruncate(file, page), 0);
    char *start = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(start != MAP_FAILED);

    // The embedded device pins nothing.
    if (on_real_device())
        CHECK_FAILS(rdk_region_register(domain, start, 2 * page, RDK_REMOTE_WRITE, &region), RDK_EINVAL,
                    "mapped, but the kernel will not pin them");
    CHECK_EQ(mprotect(start, page, PROT_READ), 0);
    CHECK_FAILS(rdk_region_register(domain, start, page, RDK_REMOTE_WRITE, &region), RDK_EINVAL,
                "they are read-only and would be written");
    CHECK_EQ(mprotect(start, page, PROT_NONE), 0);
    CHECK_FAILS(rdk_region_register(domain, start, page, 0, &region), RDK_EINVAL, "without any access");
    CHECK_EQ(munmap(start, page), 0);
    CHECK_FAILS(rdk_region_register(domain, start, page, 0, &region), RDK_EINVAL, "they are not all mapped");
    rdk_domain_close(domain);
}

void test(void) {
    run_alone(BY_CM | FRAMED, refuse);
}
