/* Runs a fuzz target on the files named, where the build has no libFuzzer. */
#include <sys/stat.h>

#include "tests/fuzz/target.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct stat status;
        FILE *file = fopen(argv[i], "re");

        REQUIRE(file && fstat(fileno(file), &status) == 0);

        size_t size = (size_t)status.st_size;
        uint8_t *data = malloc(size);
        REQUIRE(data && fread(data, 1, size, file) == size);
        LLVMFuzzerTestOneInput(data, size);
        fprintf(stderr, "Executed %s\n", argv[i]);
        free(data);
        fclose(file);
    }
    return 0;
}
