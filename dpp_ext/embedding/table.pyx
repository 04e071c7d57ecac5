"""The table of functions that `dpp_import` hands to C."""

from cpython.pycapsule cimport PyCapsule_New

from dpp_ext.embedding cimport kernels


cdef extern from "dpp_ext/embedding/dppfit.h":
    const int DPP_INTERFACE_VERSION
    const int DPP_INTERFACE_REVISION
    const char* DPP_CAPSULE
    ctypedef struct dpp_api:
        pass


cdef extern from *:
    """
    /* The C compiler checks each function's type against the header's. */
    #define DPP_FILL(api, ...) (*(api) = (dpp_api) {__VA_ARGS__})
    """
    void DPP_FILL(dpp_api* api, ...)


cdef dpp_api api
DPP_FILL(
    &api,
    DPP_INTERFACE_VERSION,
    kernels.status_message,
    kernels.convert_workspace,
    kernels.marginal_kernel,
    kernels.ensemble_kernel,
    kernels.sample_workspace,
    kernels.sample,
    kernels.sample_unchecked,
    kernels.sampler_size,
    kernels.sampler_workspace,
    kernels.prepare_sampler,
    kernels.draw,
    kernels.table_workspace,
    kernels.principal_minors,
    kernels.probabilities,
    kernels.likelihood_workspace,
    kernels.log_prob,
    kernels.log_likelihood,
    kernels.hessian_vector,
    kernels.fit_workspace,
    kernels.fit,
    kernels.complex_sample_workspace,
    kernels.complex_sample,
    kernels.complex_sampler_size,
    kernels.complex_sampler_workspace,
    kernels.prepare_complex_sampler,
)

INTERFACE_VERSION = DPP_INTERFACE_VERSION
INTERFACE_REVISION = DPP_INTERFACE_REVISION
c_api = PyCapsule_New(&api, DPP_CAPSULE, NULL)
