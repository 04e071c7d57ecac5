/* Embeds Python once to load the kernels, then samples and fits with a generator of its own.
 *
 *     python build.py
 *     ./survey "$(command -v python)"
 */
#include <dpp_ext/embedding/dppfit.h>

#include <stdio.h>
#include <stdlib.h>

enum { N = 3, N_SETS = 20000 };

static const dpp_api *dpp;

/* SplitMix64 (Steele, Lea and Flood, 2014). */
static uint64_t next_uint64(void *state)
{
    uint64_t z = *(uint64_t *)state += 0x9E3779B97F4A7C15u;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9u;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBu;
    return z ^ (z >> 31);
}

static double next_double(void *state) { return (double)(next_uint64(state) >> 11) * 0x1p-53; }

static void require(dpp_status status)
{
    if (status != DPP_OK) {
        fprintf(stderr, "dppfit: %s\n", dpp->status_message(status));
        exit(1);
    }
}

static ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }

static void print_row(const char *name, const double *values, int count)
{
    printf("%s", name);
    for (int i = 0; i < count; i++)
        printf(" %.15g", values[i]);
    printf("\n");
}

static void survey(void)
{
    static int64_t indptr[N_SETS + 1];
    static int indices[N_SETS * N];
    const double L[N * N] = {2, 1, 0.8, 1, 2, 0.9, 0.8, 0.9, 1.5};
    double K[N * N], counts[1 << N] = {0};
    uint64_t seed = 1;
    dpp_generator rng = {.state = &seed, .next_uint64 = next_uint64, .next_double = next_double};

    /* The only allocations. A failed one comes back as DPP_BAD_ARGUMENT. */
    ptrdiff_t n_sampler = dpp->sampler_size(N);
    ptrdiff_t n_work = larger(larger(dpp->convert_workspace(N), dpp->sampler_workspace(N)),
                              dpp->fit_workspace(N, N_SETS));
    double *sampler = malloc(n_sampler * sizeof(double));
    double *work = malloc(n_work * sizeof(double));

    require(dpp->marginal_kernel(N, L, K, work, n_work));
    require(dpp->prepare_sampler(N, K, sampler, n_sampler, work, n_work));
    for (int s = 0; s < N_SETS; s++) {
        int *items = indices + indptr[s], subset = 0;
        ptrdiff_t size;
        require(dpp->draw(sampler, &rng, items, &size, work, n_work));
        indptr[s + 1] = indptr[s] + size;
        for (ptrdiff_t i = 0; i < size; i++)
            subset |= 1 << items[i];
        counts[subset] += 1;
    }

    dpp_data data = {.n_items = N, .n_sets = N_SETS, .indptr = indptr, .indices = indices};
    dpp_fit_result result;
    require(dpp->fit(&data, NULL, K, &result, work, n_work));
    print_row("counts", counts, 1 << N);
    print_row("K", K, N * N);
    print_row("log_likelihood", &result.log_likelihood, 1);
    free(work);
    free(sampler);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s PYTHON, the interpreter that has dppfit installed\n", argv[0]);
        return 2;
    }
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    PyStatus started = PyConfig_SetBytesString(&config, &config.program_name, argv[1]);
    if (!PyStatus_Exception(started))
        started = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(started))
        Py_ExitStatusException(started);

    dpp = dpp_import();
    if (dpp == NULL) {
        PyErr_Print();
        return 1;
    }
    PyThreadState *python = PyEval_SaveThread();
    survey();
    PyEval_RestoreThread(python);
    return Py_FinalizeEx() < 0;
}
