// How much memory this process has.
#include "scale.h"

enum { PAGE = 4096 };

static double resident_kib(void) {
    char line[128];
    double kib = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    require(file, "open smaps_rollup");
    while (fgets(line, sizeof line, file) && sscanf(line, "Rss: %lf", &kib) != 1)
        ;
    fclose(file);
    require(kib >= 0, "find the resident size");
    return kib;
}

// The device counts registered pages against its limit, so they are that less the most that still registers.
static double registered_kib(rdk_domain *domain) {
    size_t fits = 0;
    for (size_t step = LOCKABLE / 2; step >= PAGE; step /= 2) {
        rdk_region *region;
        int result = rdk_region_alloc(domain, fits + step, 0, &region);
        if (result == RDK_ENOMEM)
            continue;
        check(result);
        rdk_region_close(region);
        fits += step;
    }
    return (LOCKABLE - fits) / 1024.0;
}

memory census(rdk_domain *domain) {
    double resident = resident_kib();
    return (memory){resident, registered_kib(domain)};
}
