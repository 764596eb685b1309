/* Built into libraries that differ only in the name of one function. */
#include "tests/workloads/workload.h"

static FRAME void PLUGIN_FUNCTION(void (*burn)(unsigned ms), unsigned ms) {
    burn(ms);
}

FRAME void work_plugin(void (*burn)(unsigned ms), unsigned ms) {
    PLUGIN_FUNCTION(burn, ms);
}
