/* An interpreter for a small subset of PTX: one kernel to a module, with no branches. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Kernel Kernel;

/* Where a device address is in this process, or NULL if it is in no allocation. */
typedef void *(*Memory)(uint64_t address, size_t size);

/* NULL for anything outside the subset. Release with free(). */
Kernel *ptx_parse(const char *text);
const char *ptx_name(const Kernel *kernel);
int ptx_target(const Kernel *kernel);

/* False after an illegal memory access. `flip` is XORed into every stored value. */
bool ptx_run(const Kernel *kernel, unsigned blocks, unsigned threads, void **parameters, Memory memory,
             uint32_t flip);
