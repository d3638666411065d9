/* tests/e2e/test_bucket_store.py runs this on a directory and on each S3 server. */
#include "tests/store/contract.h"
#include "tests/store/subject.h"

#include <stdio.h>

int main(int count, char **words)
{
    if (count != 2 && count != 5) {
        fputs("Usage: contract_main DIRECTORY | s3://BUCKET ENDPOINT REGION PROFILE\n", stderr);
        return 2;
    }
    store_set_memory(128 << 20);
    subject_choose(words[1], count == 2
                                 ? (struct bucket_access){0}
                                 : (struct bucket_access){words[2], words[3], words[4], NULL});
    return contract_test_reading() + contract_test_landing() + contract_test_transfers() > 0;
}
