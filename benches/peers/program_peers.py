"""The peers of whole_programs.rs.

    program_peers.py [--small | --mid] [--peers=jax,torch,compile,cupy] [WORKLOAD...]

Prints workload,peer,median_ms,cold_ms,checksum. Products are in true f32 (no TF32), as Foldwork's are.
A peer that fails prints a row without figures, which ratios.py reports.
"""

import math
import os
import sys
import time

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
import jax.numpy as jnp
import jax.scipy.signal
import jax.scipy.sparse.linalg
from jax import lax

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_default_matmul_precision", "highest")
ARGS = sys.argv[1:]
SCALE = 0 if "--small" in ARGS else 1 if "--mid" in ARGS else 2
PEERS = next((a[8:].split(",") for a in ARGS if a.startswith("--peers=")), ["jax"])
f32, i32, u32 = jnp.float32, jnp.int32, jnp.uint32
if "torch" in PEERS or "compile" in PEERS:
    import torch
    import torch.nn.functional as F

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
if "cupy" in PEERS:
    import cupy
    import cupyx.scipy.ndimage
PROGRAMS, NAME = {}, None


def program(f):
    PROGRAMS[f.__name__] = f
    return f


def size(*sizes):
    return sizes[SCALE]


def mix(i, seed):
    x = i + seed * u32(0x9E3779B9)
    x = (x ^ (x >> 16)) * u32(0x7FEB352D)
    x = (x ^ (x >> 15)) * u32(0x846CA68B)
    return x ^ (x >> 16)


_hashes = jax.jit(
    lambda shape, seed: mix(jnp.arange(math.prod(shape), dtype=u32), seed).reshape(shape), static_argnums=0
)
_uniform = jax.jit(lambda shape, seed: (_hashes(shape, seed) >> 8).astype(f32) * (1 / 16777216), static_argnums=0)
hashes = lambda shape, seed: _hashes(tuple(shape), u32(seed))
uniform = lambda shape, seed: _uniform(tuple(shape), u32(seed))
integers = lambda shape, seed, below: (hashes(shape, seed) % below).astype(i32)
checksum = jax.jit(lambda a: jnp.sum(a.astype(jnp.float64) * (uniform(a.shape, 99).astype(jnp.float64) - 0.5)))


def timed(peer, run, total):
    def once():
        start = time.perf_counter()
        out = run()
        return 1e3 * (time.perf_counter() - start), out

    try:
        cold, out = once()
        check = float(total(out))
        del out
        times = []
        while len(times) < 2 or (len(times) < 15 and sum(times) < 600):
            times.append(once()[0])
        print(f"{NAME},{peer},{sorted(times)[(len(times) - 1) // 2]:.4f},{cold:.1f},{check:.8e}", flush=True)
    except Exception as error:  # noqa: BLE001 (the other peers still run)
        print(f"{NAME},{peer},,,", flush=True)
        print(f"{NAME},{peer} FAILED: {error!r:.400}", file=sys.stderr, flush=True)


def with_jax(f, *args, variant="", total=checksum):
    if "jax" in PEERS:
        jax.block_until_ready(args)
        f = jax.jit(f)
        timed("jax" + variant, lambda: jax.block_until_ready(f(*args)), total)


def with_torch(f, *args, peer="torch", total=checksum):
    if peer.split("/")[0] in PEERS:
        args = [torch.from_dlpack(a).clone() if isinstance(a, jax.Array) else a for a in jax.block_until_ready(args)]
        torch.cuda.synchronize()

        def back(t):
            t = t.contiguous().clone()
            torch.cuda.synchronize()
            return jnp.from_dlpack(t)

        name = peer.replace("compile", "torch.compile")
        timed(name, lambda: (f(*args), torch.cuda.synchronize())[0], lambda out: total(jax.tree.map(back, out)))


def with_compiled(step, loop, *args, total=checksum):
    """torch.compile of one step, called from a Python loop."""
    if "compile" in PEERS:
        step = torch.compile(step, dynamic=False)
        with_torch(lambda *a: loop(step, *a), *args, peer="compile", total=total)


def with_cupy(f, *args, total=checksum):
    if "cupy" in PEERS:
        args = [cupy.from_dlpack(a).copy() for a in jax.block_until_ready(args)]
        cupy.cuda.Device().synchronize()
        timed("cupy", lambda: (f(*args), cupy.cuda.Device().synchronize())[0], lambda out: total(jnp.from_dlpack(out)))


def repeat(steps):
    def loop(step, a, *rest):
        for _ in range(steps):
            a = step(a, *rest)
        return a

    return loop


def fori(steps, step):
    return lambda a, *rest: lax.fori_loop(0, steps, lambda _, a: step(a, *rest), a)


@program
def softmax():
    x = uniform([size(64, 16384, 65536), 1024], 1) * 8
    with_jax(lambda x: jax.nn.softmax(x, axis=1), x)
    with_torch(lambda x: torch.softmax(x, 1), x)


@program
def layer_norm():
    x, g, b = uniform([size(64, 16384, 65536), 1024], 1), uniform([1024], 2), uniform([1024], 3)

    def f(x, g, b):
        c = x - x.mean(1, keepdims=True)
        return c * lax.rsqrt((c * c).mean(1, keepdims=True) + 1e-5) * g + b

    with_jax(f, x, g, b)
    with_torch(lambda x, g, b: F.layer_norm(x, (1024,), g, b), x, g, b)


@program
def col_means():
    x = uniform([size(1 << 10, 1 << 19, 1 << 22), 64], 1)
    with_jax(lambda x: x.mean(0), x)
    with_torch(lambda x: x.mean(0), x)


@program
def covariance():
    n = size(1 << 11, 1 << 17, 1 << 20)
    x = uniform([n, 64], 1)

    def f(x):
        c = x - x.mean(0)
        return c.T @ c / (n - 1)

    with_jax(f, x)
    with_torch(f, x)


@program
def transpose():
    x = uniform([size(128, 4096, 16384)] * 2, 1)
    with_jax(lambda x: x.T, x)
    with_torch(lambda x: x.T.contiguous(), x)


def interior(shape):
    inside = True
    for axis, n in enumerate(shape):
        i = lax.broadcasted_iota(i32, shape, axis)
        inside = inside & (i > 0) & (i < n - 1)
    return inside


def grid_loop(inner, a, steps, compiled):
    core = (slice(1, -1),) * a.ndim
    with_jax(fori(steps, lambda a: a.at[core].set(inner(a))), a)
    with_jax(fori(steps, lambda a: jnp.where(interior(a.shape), inner(jnp.pad(a, 1)), a)), a, variant="/where")

    def step(a):
        b = a.clone()
        b[core] = inner(a)
        return b

    if compiled:
        with_compiled(step, repeat(steps), a)


def five(a):
    return 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])


@program
def jacobi_small():
    grid_loop(five, uniform([size(32, 256, 256)] * 2, 1), size(20, 2000, 5000), False)
    if "cupy" in PEERS:  # Not a peer: what replaying the same launches as a CUDA graph would give.
        kernel = cupy.RawKernel(
            """extern "C" __global__ void step(const float *a, float *b) {
            int i = blockIdx.x, j = threadIdx.x, n = blockDim.x, k = i * n + j;
            b[k] = i && j && i < n - 1 && j < n - 1 ? 0.2f * (a[k] + a[k - 1] + a[k + 1] + a[k + n] + a[k - n]) : a[k]; }""",
            "step",
        )
        n = size(32, 256, 256)
        start = cupy.from_dlpack(jax.block_until_ready(uniform([n, n], 1)))
        a, b, stream = start.copy(), start.copy(), cupy.cuda.Stream(non_blocking=True)
        kernel((n,), (n,), (a, b))
        cupy.cuda.Device().synchronize()
        with stream:
            stream.begin_capture()
            for t in range(size(20, 2000, 5000)):
                kernel((n,), (n,), (start if t == 0 else a, b))
                a, b = b, a
            replay = stream.end_capture()
        timed(
            "ref/cuda_graph",
            lambda: (replay.launch(stream), stream.synchronize(), a)[2],
            lambda a: checksum(jnp.from_dlpack(a)),
        )


@program
def jacobi_large():
    grid_loop(five, uniform([size(96, 4096, 4096)] * 2, 1), size(10, 20, 200), True)


@program
def heat_3d():
    def seven(a):
        c = a[1:-1, 1:-1, 1:-1]
        return (
            0.125 * (a[2:, 1:-1, 1:-1] - 2 * c + a[:-2, 1:-1, 1:-1])
            + 0.125 * (a[1:-1, 2:, 1:-1] - 2 * c + a[1:-1, :-2, 1:-1])
            + 0.125 * (a[1:-1, 1:-1, 2:] - 2 * c + a[1:-1, 1:-1, :-2])
            + c
        )

    grid_loop(seven, uniform([size(16, 256, 256)] * 3, 1), size(5, 10, 100), True)


@program
def fdtd_2d():
    n, steps = size(48, 2048, 4096), size(5, 20, 100)
    fields = [uniform([n, n], s) for s in (1, 2, 3)]
    source = jnp.arange(steps, dtype=f32) * f32(0.001)

    def step(state, s):
        ex, ey, hz = state
        ey = ey.at[1:].set(ey[1:] - 0.5 * (hz[1:] - hz[:-1])).at[0].set(s)
        ex = ex.at[:, 1:].set(ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
        hz = hz.at[:-1, :-1].set(hz[:-1, :-1] - 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]))
        return (ex, ey, hz), None

    with_jax(lambda s, *f: lax.scan(step, f, s)[0][2], source, *fields)

    def tstep(ex, ey, hz, s):
        ex, ey, hz = ex.clone(), ey.clone(), hz.clone()
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ey[0] = s
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
        return ex, ey, hz

    def loop(step, source, *f):
        for t in range(steps):
            f = step(*f, source[t].clone())
        return f[2]

    with_compiled(tstep, loop, source, *fields)


CX, CY = [0, 1, 0, -1, 0, 1, -1, -1, 1], [0, 0, 1, 0, -1, 1, 1, -1, -1]
BACK, W = [0, 3, 4, 1, 2, 7, 8, 5, 6], [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4


@program
def lbm():
    n, steps = size(32, 1024, 2048), size(5, 20, 100)
    f, solid = jnp.stack([W[q] * (1 + 0.1 * uniform([n, n], q)) for q in range(9)]), uniform([n, n], 20) < 0.02

    def stepper(xp):
        def step(f, solid):
            f = [xp.roll(f[q], (CY[q], CX[q]), (0, 1)) for q in range(9)]
            rho = sum(f)
            ux, uy = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / rho, (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / rho
            out = []
            for q in range(9):
                cu = 3 * (CX[q] * ux + CY[q] * uy)
                eq = W[q] * rho * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
                out.append(xp.where(solid, f[BACK[q]], f[q] + 1.2 * (eq - f[q])))
            return xp.stack(out)

        return step

    total = lambda f: checksum(f[1] - f[3])
    with_jax(fori(steps, stepper(jnp)), f, solid, total=total)
    if "compile" in PEERS:
        with_compiled(stepper(torch), repeat(steps), f, solid, total=total)


@program
def black_scholes():
    n = [size(1 << 10, 1 << 23, 1 << 26)]
    args = uniform(n, 1) * 25 + 5, uniform(n, 2) * 99 + 1, uniform(n, 3) * 9.75 + 0.25

    def pricer(xp, erf):
        def f(s, k, t, r=0.02, v=0.3):
            normal = lambda x: 0.5 + 0.5 * erf(x * 0.5**0.5)
            spread = v * xp.sqrt(t)
            d1 = (xp.log(s / k) + (r + 0.5 * v * v) * t) / spread
            discounted = k * xp.exp(-r * t)
            call = s * normal(d1) - discounted * normal(d1 - spread)
            return call, call - s + discounted

        return f

    total = lambda p: checksum(p[0] + p[1])
    with_jax(pricer(jnp, lax.erf), *args, total=total)
    if "compile" in PEERS:
        with_compiled(pricer(torch, torch.erf), repeat(1), *args, total=total)


@program
def mandelbrot():
    n, limit = size(64, 1024, 4096), size(64, 256, 1000)
    total = lambda a: a.astype(jnp.float64).sum()

    def pixel(cr, ci):
        alive = lambda s: (s[0] * s[0] + s[1] * s[1] <= 4) & (s[2] < limit)
        return lax.while_loop(
            alive, lambda s: (s[0] * s[0] - s[1] * s[1] + cr, 2 * s[0] * s[1] + ci, s[2] + 1), (cr, ci, i32(0))
        )[2]

    axis = jnp.arange(n, dtype=f32) * (3 / n)
    with_jax(lambda a: jax.vmap(jax.vmap(pixel, (0, None)), (None, 0))(a - 2, a - 1.5), axis, total=total)
    if "cupy" in PEERS:
        kernel = cupy.ElementwiseKernel(
            "int32 n, int32 limit",
            "int32 count",
            """
            float cr = (int)(i % n) * (3.f / n) - 2.f, ci = (int)(i / n) * (3.f / n) - 1.5f, x = cr, y = ci; int k = 0;
            for (; k < limit && x * x + y * y <= 4.f; k++) { float t = x * x - y * y + cr; y = 2.f * x * y + ci; x = t; }
            count = k;""",
            "mandelbrot",
        )
        with_cupy(lambda: kernel(n, limit, cupy.empty(n * n, cupy.int32)), total=total)


@program
def kmeans():
    n, k, rounds = size(1 << 10, 1 << 19, 1 << 22), 64, size(3, 5, 10)
    x = jnp.tile(uniform([k, 8], 1), (n // k, 1)) + 0.25 * uniform([n, 8], 2)
    label = lambda c, x: lax.argmin(((x[:, None] - c[None]) ** 2).sum(-1), 1, i32)

    def by_segments(c, x):
        l = label(c, x)
        return jax.ops.segment_sum(x, l, k) / jnp.maximum(jax.ops.segment_sum(jnp.ones(n, f32), l, k), 1)[:, None]

    def by_one_hot(c, x):
        hot = jax.nn.one_hot(label(c, x), k, dtype=f32)
        return hot.T @ x / jnp.maximum(hot.sum(0), 1)[:, None]

    with_jax(fori(rounds, by_segments), x[:k], x)
    with_jax(fori(rounds, by_one_hot), x[:k], x, variant="/one_hot")


def graph():
    n = size(1 << 10, 1 << 18, 1 << 21)
    e = [8 * n]
    return n, integers(e, 1, n), ((hashes(e, 2) % n) >> (hashes(e, 3) % 16)).astype(i32)


@program
def pagerank():
    n, src, dst = graph()
    order = jnp.argsort(dst.astype(jnp.int64) * n + src)
    src, dst = src[order], dst[order]
    w, ones = (1 / jnp.bincount(src, length=n)[src]).astype(f32), jnp.ones(n, f32)
    step = lambda r, src, dst, w: 0.85 * jax.ops.segment_sum(w * r[src], dst, n, indices_are_sorted=True) + 0.15
    with_jax(fori(20, step), ones, src, dst, w)
    if "torch" in PEERS:
        s, d, v = (torch.from_dlpack(a) for a in jax.block_until_ready((src, dst, w)))
        a = torch.sparse_coo_tensor(torch.stack([d, s]).long(), v, (n, n)).coalesce().to_sparse_csr()
        a = torch.sparse_csr_tensor(a.crow_indices().int(), a.col_indices().int(), a.values(), (n, n))
        with_torch(lambda r: repeat(20)(lambda r: 0.85 * (a @ r) + 0.15, r), ones)


@program
def bfs():
    n, dst, src = graph()

    def f(src, dst):
        def step(s):
            levels, depth, _ = s
            levels = levels.at[dst].min(jnp.where(levels[src] == depth, depth + 1, 1000))
            return levels, depth + 1, (levels == depth + 1).any()

        return lax.while_loop(lambda s: s[2], step, (jnp.full(n, 1000, i32).at[0].set(0), i32(0), True))[0]

    with_jax(f, src, dst)


@program
def floyd_warshall():
    n = size(48, 1024, 2048)
    d = integers([n, n], 1, 1000) + 1
    with_jax(lambda d: lax.fori_loop(0, n, lambda k, d: jnp.minimum(d, d[:, k, None] + d[None, k, :]), d), d)

    def f(d):
        for k in range(n):
            d = torch.minimum(d, d[:, k, None] + d[None, k, :])
        return d

    with_torch(f, d)


@program
def pathfinder():
    wall = integers([size(20, 500, 1000), size(300, 100000, 100000)], 1, 10)

    def f(wall):
        def step(r, cost):
            p = jnp.pad(cost, 1, constant_values=1 << 30)
            return jnp.minimum(jnp.minimum(p[:-2], cost), p[2:]) + wall[r]

        return lax.fori_loop(1, len(wall), step, wall[0])

    with_jax(f, wall)


@program
def needleman():
    n = size(40, 2048, 4096)

    def f(p, q):
        i, shifted = jnp.arange(n + 1, dtype=i32), lambda a: jnp.pad(a[:n], (1, 0))

        def step(d, s):
            (older, old), j = s, d - i
            pair = jnp.where(shifted(p) == q[jnp.clip(j - 1, 0, n - 1)], i32(2), i32(-1))
            best = jnp.maximum(shifted(older) + pair, jnp.maximum(shifted(old), old) - 1)
            return old, jnp.where((j >= 0) & (j <= n), jnp.where((i == 0) | (j == 0), -d, best), 0).astype(i32)

        return lax.fori_loop(i32(1), i32(2 * n + 1), step, (jnp.zeros(n + 1, i32),) * 2)[1]

    with_jax(f, integers([n], 1, 4), integers([n], 2, 4))


@program
def pic_deposit():
    n, bins = size(1 << 12, 1 << 23, 1 << 26), size(1 << 6, 1 << 17, 1 << 20)
    x, q = uniform([n], 1), uniform([n], 2)
    with_jax(lambda x, q: jnp.zeros(bins, f32).at[(x * bins).astype(i32)].add(q), x, q)
    with_torch(lambda x, q: torch.zeros(bins, device=x.device).index_add_(0, (x * bins).int(), q), x, q)


@program
def top_k():
    n = [size(1 << 12, 1 << 22, 1 << 26)]
    x = uniform(n, 1) / (uniform(n, 2) + 0.001)
    with_torch(lambda x: torch.topk(x, 100).values, x)
    with_jax(lambda x: lax.top_k(x, 100)[0], x)


@program
def row_sort():
    x = uniform([size(8, 4096, 65536), 1024], 1)
    with_jax(lambda x: jnp.sort(x, axis=1), x)
    with_torch(lambda x: torch.sort(x, 1).values, x)


@program
def tridiagonal():
    u = lambda seed: uniform([size(32, 1 << 14, 1 << 16), size(16, 256, 256)], seed)
    a, b, c, d = (-u(1)).at[:, 0].set(0), u(2) + 2.5, (-u(3)).at[:, -1].set(0), u(4)

    def thomas(a, b, c, d):
        def forward(s, row):
            a, b, c, d = row
            pivot = b - a * s[0]
            s = c / pivot, (d - a * s[1]) / pivot
            return s, s

        cs, ds = lax.scan(forward, (f32(0), f32(0)), (a, b, c, d))[1]
        return lax.scan(lambda x, r: (r[1] - r[0] * x,) * 2, f32(0), (cs, ds), reverse=True)[1]

    with_jax(jax.vmap(thomas), a, b, c, d)
    with_jax(
        lambda a, b, c, d: lax.linalg.tridiagonal_solve(a, b, c, d[..., None])[..., 0], a, b, c, d, variant="/library"
    )


@program
def batched_matmul():
    x, y = (uniform([size(64, 1 << 16, 1 << 18), 8, 8], s) for s in (1, 2))
    with_jax(jnp.matmul, x, y)
    with_jax(lambda x, y: (x[..., None] * y[:, None]).sum(2), x, y, variant="/broadcast")
    with_torch(lambda x, y: x @ y, x, y)


def conv(k):
    x, w = uniform([size(48, 1024, 4096)] * 2, 1), uniform([k, k], 2) - 0.5
    with_jax(lambda x, w: jax.scipy.signal.convolve2d(x, w, mode="same"), x, w)
    with_torch(lambda x, w: F.conv2d(x[None, None], w.flip(0, 1)[None, None], padding=k // 2)[0, 0], x, w)
    with_cupy(lambda x, w: cupyx.scipy.ndimage.convolve(x, w, mode="constant"), x, w)


PROGRAMS.update(conv7=lambda: conv(7), conv31=lambda: conv(31))


@program
def cg_small():
    def poisson(x):
        p = jnp.pad(x, 1)
        return 4 * x - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]

    rhs = uniform([size(16, 128, 128)] * 2, 1).astype(jnp.float64)
    with_jax(lambda b: jax.scipy.sparse.linalg.cg(poisson, b, tol=1e-8)[0], rhs)


def fourier(shape):
    x, total = lax.complex(uniform(shape, 1) - 0.5, uniform(shape, 2) - 0.5), lambda z: checksum(z.real + 2 * z.imag)
    with_jax(jnp.fft.fftn, x, total=total)
    with_torch(lambda x: torch.fft.fftn(x), x, total=total)


PROGRAMS.update(fft_2d=lambda: fourier([size(64, 2048, 4096)] * 2), fft_3d=lambda: fourier([size(16, 128, 256)] * 3))


@program
def standardise():
    x = uniform([size(1 << 10, 1 << 19, 1 << 22), 50], 1)
    with_jax(lambda x: (x - x.mean(0)) / x.std(0), x)
    with_jax(lambda x: jax.nn.standardize(x, 0, epsilon=0), x, variant="/library")

    def in_torch(x):
        deviation, mean = torch.std_mean(x, 0, correction=0)
        return (x - mean) / deviation

    with_torch(in_torch, x)
    with_compiled(in_torch, repeat(1), x)
    with_cupy(lambda x: (x - x.mean(0)) / x.std(0), x)


@program
def medians():
    x = uniform([size(8, 1 << 12, 1 << 16), 1001], 1)
    with_jax(lambda x: jnp.median(x, 1), x)
    with_torch(lambda x: torch.median(x, 1).values, x)
    with_torch(lambda x: torch.kthvalue(x, 501, 1).values, x, peer="torch/kthvalue")
    with_compiled(lambda x: torch.median(x, 1).values, repeat(1), x)
    with_cupy(lambda x: cupy.median(x, 1), x)


for NAME in [a for a in ARGS if not a.startswith("--")] or PROGRAMS:
    try:
        PROGRAMS[NAME]()
    except Exception as error:  # noqa: BLE001 (the other programs still run)
        print(f"{NAME},setup,,,", flush=True)
        print(f"{NAME} FAILED: {error!r:.400}", file=sys.stderr, flush=True)
