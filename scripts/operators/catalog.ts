// The ATen operators that are public. The rest are reached through torch.ops.aten.
//
// An operator belongs here if it checks its arguments and leaves its tensors' storage where it is, since a
// pending collective may be borrowing it. test/torch/fuzz/ tries both. `add!` stands for `add` and `add_`.

const words = (text: string) => text.trim().split(/\s+/);

const both = words(`
  abs! acos! acosh! add! addbmm addcdiv! addcmul! addmm! addmv! addr adjoint all allclose amax amin aminmax
  angle any argmax argmin argsort argwhere asin! asinh! atan! atan2! atanh! baddbmm! bernoulli! bincount
  bitwise_and! bitwise_left_shift! bitwise_not! bitwise_or! bitwise_right_shift! bitwise_xor! bmm
  broadcast_to ceil! cholesky_inverse cholesky_solve chunk clamp! clamp_max! clamp_min! clip! clone conj
  copysign! corrcoef cos! cosh! count_nonzero cov cross cummax cummin cumprod! cumsum! deg2rad! det detach
  diag diag_embed diagflat diagonal diagonal_scatter diff digamma! dist div! dot dsplit eq! equal erf! erfc!
  erfinv! exp! exp2! expm1! flatten flip fliplr flipud float_power floor! floor_divide! fmax fmin fmod! frac!
  frexp gather gcd! ge! gt! heaviside! histc histogram hsplit hypot! i0! igamma! igammac! index_add!
  index_copy! index_fill! index_put! index_reduce! index_select inner inverse is_complex is_floating_point
  is_nonzero is_signed isclose isfinite isinf isnan isneginf isposinf isreal kron kthvalue lcm! ldexp le!
  lerp! lgamma! log! log10! log1p! log2! log_softmax logaddexp logaddexp2 logcumsumexp logdet logical_and!
  logical_not! logical_or! logical_xor! logit! logsumexp lt! masked_fill! masked_scatter! masked_select
  matmul matrix_exp matrix_power max maximum mean median min minimum mm mode moveaxis movedim msort mul!
  multinomial mv nan_to_num! nanmean nanmedian nanquantile nansum narrow ne! neg! nextafter! numel
  outer permute pinverse pow! prod quantile rad2deg! ravel reciprocal! relu! remainder! renorm!
  repeat_interleave reshape resolve_conj roll rot90 round! rsqrt! scatter! scatter_add! scatter_reduce!
  select select_scatter sgn! sigmoid! sign! signbit sin! sinc! sinh! slice_scatter slogdet softmax sort split
  sqrt! square! squeeze! std sub! sum swapaxes t take take_along_dim tan! tanh! tensor_split tile topk trace
  transpose tril! triu! true_divide! trunc! unbind unflatten unsqueeze! var vdot vsplit xlogy!
`);

const functionsOnly = words(`
  arange atleast_1d atleast_2d atleast_3d bartlett_window blackman_window block_diag broadcast_tensors
  bucketize cartesian_prod cat cdist column_stack combinations complex concat cosine_similarity
  cumulative_trapezoid dstack einsum empty empty_like eye full full_like hamming_window hann_window hstack
  imag isin istft kaiser_window linspace logspace meshgrid normal ones ones_like poisson polar promote_types
  rand rand_like randint randint_like randn randn_like randperm real result_type rsub searchsorted stack
  std_mean trapezoid tril_indices triu_indices vander var_mean view_as_complex view_as_real vstack zeros
  zeros_like
`);

const methodsOnly = words(`
  cauchy_ contiguous copy_ dim expand expand_as exponential_ fill_ fill_diagonal_ geometric_ is_contiguous
  log_normal_ new_empty new_full new_ones new_zeros normal_ random_ repeat reshape_as retain_grad
  storage_offset sum_to_size type_as unfold uniform_ view view_as zero_
`);

const inPlace = both.filter((name) => name.endsWith("!")).map((name) => name.replace("!", "_"));
const shared = both.map((name) => name.replace("!", ""));

export const functions = [...shared, ...functionsOnly].sort();
export const methods = [...shared, ...inPlace, ...methodsOnly].sort();

/** `torch.linalg.inv` is ATen's `linalg_inv`. */
export const namespaces = {
  fft: words(`
    fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2
    rfftfreq rfftn
  `),
  linalg: words(`
    cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq lu matmul matrix_exp matrix_norm
    matrix_power matrix_rank multi_dot norm pinv qr slogdet solve solve_triangular svd svdvals tensorinv
    tensorsolve vander vecdot vector_norm
  `),
  special: words(`
    bessel_j0 bessel_j1 bessel_y0 bessel_y1 digamma entr erf erfc erfcx erfinv exp2 expit expm1 gammainc
    gammaincc gammaln i0 i0e i1 i1e log1p log_ndtr log_softmax logit logsumexp multigammaln ndtr ndtri
    polygamma sinc softmax xlog1py xlogy zeta
  `),
};
