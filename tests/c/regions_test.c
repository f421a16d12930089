// An allocated region is zeroed and aligned, and a name gives back the parts that it was made of.
#include "sharing.h"

void test(void) {
    const size_t sizes[] = {1, 4096, 100001, 4096, 1};
    rdk_domain *domain;
    rdk_region *region;
    uint64_t address, len;
    uint32_t key;
    CHECK_OK(rdk_domain_open(NULL, NULL, &domain));
    for (size_t i = 0; i < COUNT(sizes); i++) {
        region = new_region(domain, NULL, sizes[i], all_rights());
        char *data = rdk_region_data(region);
        CHECK_EQ((uintptr_t)data % getpagesize(), 0);
        for (size_t at = 0; at < sizes[i]; at++)
            CHECK_EQ(data[at], 0);
        memset(data, 0xff, sizes[i]);
        rdk_remote name = rdk_region_remote(region);
        rdk_remote_parts(&name, &address, &len, NULL);
        CHECK_EQ(address, (uintptr_t)data);
        CHECK_EQ(len, sizes[i]);
        rdk_region_close(region);
    }

    CHECK_FAILS(rdk_region_alloc(domain, 0, 0, &region), RDK_EINVAL, "one byte");
    CHECK_FAILS(rdk_region_alloc(domain, 8, 64, &region), RDK_EINVAL, "access");
    CHECK_FAILS(rdk_region_register(domain, NULL, 8, 0, &region), RDK_EINVAL, "NULL");
    CHECK_EQ(rdk_region_alloc(domain, (size_t)1 << 60, 0, &region), RDK_ENOMEM);
    rdk_domain_close(domain);

    rdk_remote made = rdk_remote_make(0x0102030405060708, UINT64_MAX, 0xa1a2a3a4);
    rdk_remote_parts(&made, &address, &len, &key);
    CHECK(address == 0x0102030405060708 && len == UINT64_MAX && key == 0xa1a2a3a4);
}
