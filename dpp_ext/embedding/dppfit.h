/* The C interface to dppfit's kernels. docs/embedding.md describes each function.
 *
 * Matrices are row-major, n by n and symmetric. `work` is scratch space of `n_work` doubles, at
 * least what the matching `*_workspace` function returns; those return -1 for a bad size. No
 * function but `dpp_import` needs the GIL, allocates, or keeps anything between calls. */
#ifndef DPPFIT_H
#define DPPFIT_H

#include <Python.h>

#include <stddef.h>
#include <stdint.h>

/* Raised with any change that would break a compiled program, together with `interface_version_1`
 * in kernels.pxd. */
#define DPP_INTERFACE_VERSION 1
/* Raised when functions are added at the end of `dpp_api`. */
#define DPP_INTERFACE_REVISION 1

typedef enum {
    DPP_OK = 0,
    DPP_BAD_SIZE,
    DPP_BAD_ARGUMENT,
    DPP_SMALL_WORKSPACE,
    DPP_BAD_KERNEL,
    DPP_BAD_DATA,
    DPP_SINGULAR,
    DPP_IMPOSSIBLE,
    DPP_NOT_CONVERGED
} dpp_status;

/* The layout of NumPy's `bitgen_t`, so a pointer to one can be cast to this. */
typedef struct {
    void *state;
    uint64_t (*next_uint64)(void *state);
    uint32_t (*next_uint32)(void *state); /* never called */
    double (*next_double)(void *state);   /* uniform on [0, 1) */
    uint64_t (*next_raw)(void *state);    /* never called */
} dpp_generator;

/* A table of 2^n_items weights, with n_sets 0; or a list of sets, with table NULL. */
typedef struct {
    ptrdiff_t n_items;
    const double *table;
    ptrdiff_t n_sets;
    /* Set s is indices[indptr[s]] to indices[indptr[s + 1] - 1], in increasing order. */
    const int64_t *indptr;
    const int *indices;
    /* One for each set, or NULL for weights of 1. */
    const double *weights;
} dpp_data;

/* All zero gives the defaults of `dppfit.fit`. */
typedef struct {
    int local;      /* climb to the nearest maximum, with no global search */
    int from_start; /* K holds a start on entry */
    int nonempty;   /* maximise the likelihood given that a set is not empty */
    int max_iter;
    double effort;
    uint64_t seed;
} dpp_fit_options;

typedef struct {
    double log_likelihood;
    int n_iter;
    int n_local_fits;
    /* K's eigenvalues that are 0, and 1. With any 1 there is no L. */
    int n_zeros;
    int n_ones;
} dpp_fit_result;

typedef struct {
    int version;
    const char *(*status_message)(dpp_status status);

    ptrdiff_t (*convert_workspace)(ptrdiff_t n);
    dpp_status (*marginal_kernel)(ptrdiff_t n, const double *L, double *K, double *work,
                                  ptrdiff_t n_work);
    dpp_status (*ensemble_kernel)(ptrdiff_t n, const double *K, double *L, double *work,
                                  ptrdiff_t n_work);

    ptrdiff_t (*sample_workspace)(ptrdiff_t n);
    dpp_status (*sample)(ptrdiff_t n, const double *K, dpp_generator *rng, int *items,
                         ptrdiff_t *size, double *work, ptrdiff_t n_work);
    dpp_status (*sample_unchecked)(ptrdiff_t n, const double *K, dpp_generator *rng, int *items,
                                   ptrdiff_t *size, double *work, ptrdiff_t n_work);

    ptrdiff_t (*sampler_size)(ptrdiff_t n);
    ptrdiff_t (*sampler_workspace)(ptrdiff_t n);
    dpp_status (*prepare_sampler)(ptrdiff_t n, const double *K, double *sampler,
                                  ptrdiff_t n_sampler, double *work, ptrdiff_t n_work);
    dpp_status (*draw)(const double *sampler, dpp_generator *rng, int *items, ptrdiff_t *size,
                       double *work, ptrdiff_t n_work);

    ptrdiff_t (*table_workspace)(ptrdiff_t n);
    dpp_status (*principal_minors)(ptrdiff_t n, const double *A, double *table, double *work,
                                   ptrdiff_t n_work);
    dpp_status (*probabilities)(ptrdiff_t n, const double *K, double *table, double *work,
                                ptrdiff_t n_work);

    ptrdiff_t (*likelihood_workspace)(ptrdiff_t n, ptrdiff_t n_sets, int with_hessian);
    dpp_status (*log_prob)(const dpp_data *data, const double *L, double *out, double *work,
                           ptrdiff_t n_work);
    dpp_status (*log_likelihood)(const dpp_data *data, const double *L, double *value,
                                 double *gradient, double *hessian, double *work,
                                 ptrdiff_t n_work);
    dpp_status (*hessian_vector)(const dpp_data *data, const double *L, const double *V,
                                 double *product, double *work, ptrdiff_t n_work);

    ptrdiff_t (*fit_workspace)(ptrdiff_t n, ptrdiff_t n_sets);
    dpp_status (*fit)(const dpp_data *data, const dpp_fit_options *options, double *K,
                      dpp_fit_result *result, double *work, ptrdiff_t n_work);

    /* Revision 1. K is Hermitian, as 2 n^2 doubles; an array of `double complex` can be cast. */
    ptrdiff_t (*complex_sample_workspace)(ptrdiff_t n);
    dpp_status (*complex_sample)(ptrdiff_t n, const double *K, dpp_generator *rng, int *items,
                                 ptrdiff_t *size, double *work, ptrdiff_t n_work);
    ptrdiff_t (*complex_sampler_size)(ptrdiff_t n);
    ptrdiff_t (*complex_sampler_workspace)(ptrdiff_t n);
    dpp_status (*prepare_complex_sampler)(ptrdiff_t n, const double *K, double *sampler,
                                          ptrdiff_t n_sampler, double *work, ptrdiff_t n_work);
} dpp_api;

#define DPP_CAPSULE "dpp_ext.embedding.table.c_api"

/* Call with the GIL. The functions stay valid until Python is finalised. Returns NULL, with a
 * Python exception set, if dppfit is missing or has another version of this interface. */
static inline const dpp_api *dpp_import(void)
{
    const dpp_api *api;
    long revision = 0;
    PyObject *number, *module = PyImport_ImportModule("dpp_ext.embedding.table");
    if (module == NULL)
        return NULL;
    number = PyDict_GetItemString(PyModule_GetDict(module), "INTERFACE_REVISION");
    if (number != NULL)
        revision = PyLong_AsLong(number);
    Py_DECREF(module);
    if (revision < DPP_INTERFACE_REVISION) {
        PyErr_SetString(PyExc_ImportError,
                        "compiled with functions that the installed dppfit lacks; upgrade it");
        return NULL;
    }
    api = (const dpp_api *)PyCapsule_Import(DPP_CAPSULE, 0);
    if (api != NULL && api->version != DPP_INTERFACE_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "compiled for version %d of dppfit's interface, but version %d is installed; "
                     "compile again", DPP_INTERFACE_VERSION, api->version);
        return NULL;
    }
    return api;
}

#endif
