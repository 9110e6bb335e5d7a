// The DFB projection of constraints/dfb.py and projected.py, for one thread block on a GPU, so that a step needs no copy
// to the host. The matrices are small, row-major, and in double precision. Every function ends with a barrier, and
// every branch around one depends only on values that all threads share.

#define EACH(i, count) for (int i = threadIdx.x; i < (count); i += blockDim.x)

constexpr int MOST_THREADS = 256, MOST_OUTPUTS = 32, MOST_SIDE = 64, MOST_SWEEPS = 20;

struct Matrix {
    double* at;
    int rows, columns, down, across;
    __device__ double& operator()(int row, int column) const { return at[row * down + column * across]; }
    __device__ int size() const { return rows * columns; }
    __device__ Matrix transposed() const { return {at, columns, rows, across, down}; }
};

__device__ Matrix matrix(double* at, int rows, int columns) { return {at, rows, columns, columns, 1}; }

// The slots of the work space. Each holds widest² numbers, and each layer has two more: its sum and its `after`.
enum Slot { WHOLE, AHEAD, PREVIOUS, IMAGE, PART, PUSH, TOTAL, BEFORE, OTHER_BEFORE, LAYERS };

struct Layers {
    float* weights;
    double* work;
    const double* settings;  // The limit, near, tolerance, α, then μ^k by hop, the inputs' factors and the outputs'.
    const int* sizes;        // Layers, hops, widest, iterations, whether signed, then the widths.

    __device__ int count() const { return sizes[0]; }
    __device__ int hops() const { return sizes[1]; }
    __device__ int width(int layer) const { return sizes[5 + layer]; }
    __device__ int outputs() const { return width(count()); }
    __device__ double limit() const { return settings[0]; }
    __device__ double reach(int hop) const { return settings[4 + hop]; }
    __device__ double into(int input) const { return settings[4 + hops() + input]; }
    __device__ double out_of(int output) const { return settings[4 + hops() + width(0) + output]; }
    __device__ double& envelope() const { return work[0]; }
    __device__ double* slot(int number) const { return work + 1 + number * sizes[2] * sizes[2]; }
    __device__ Matrix whole(Slot name) const { return matrix(slot(name), outputs(), width(0)); }
    __device__ Matrix sum(int layer) const { return matrix(slot(LAYERS + 2 * layer), width(layer + 1), width(layer)); }
    __device__ Matrix after(int layer) const { return matrix(slot(LAYERS + 2 * layer + 1), outputs(), width(layer + 1)); }
    __device__ int start(int layer) const {
        int total = 0;
        for (int earlier = 0; earlier < layer; earlier++) total += hops() * sum(earlier).size();
        return total;
    }
};

__shared__ double gram[MOST_SIDE * MOST_SIDE], basis[MOST_OUTPUTS * MOST_OUTPUTS], spare[MOST_THREADS];

__device__ __noinline__ Matrix multiply(double* into, Matrix left, Matrix right) {
    Matrix product = matrix(into, left.rows, right.columns);
    EACH(i, product.size()) {
        int row = i / product.columns, column = i % product.columns;
        double total = 0;
        for (int k = 0; k < left.columns; k++) total += left(row, k) * right(k, column);
        into[i] = total;
    }
    __syncthreads();
    return product;
}

// The two members of a pair, in one round of a tournament among `players`, which is even.
__device__ void members(int pair, int round, int players, int& p, int& q) {
    p = (round + pair) % (players - 1);
    q = pair ? (round + players - 1 - pair) % (players - 1) : players - 1;
}

__device__ void rotate_columns(Matrix turned, int round, int players) {
    EACH(i, players / 2 * turned.rows) {
        int pair = i / turned.rows, row = i % turned.rows, p, q;
        members(pair, round, players, p, q);
        if (q >= turned.columns) continue;
        double cosine = spare[2 * pair], sine = spare[2 * pair + 1], one = turned(row, p), other = turned(row, q);
        turned(row, p) = cosine * one - sine * other;
        turned(row, q) = sine * one + cosine * other;
    }
}

// Jacobi's method on A Aᵀ. It leaves the eigenvalues on the diagonal of `gram`, and the vectors, if they are asked
// for, in the columns of `basis`. Returns the place of the largest.
__device__ __noinline__ int decompose(Matrix source, bool with_vectors) {
    Matrix square = multiply(gram, source, source.transposed());
    int side = square.rows, players = side + side % 2;
    Matrix vectors = matrix(basis, with_vectors ? side : 0, side);
    EACH(i, vectors.size()) basis[i] = i / side == i % side;
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        double trace = 0;
        for (int i = 0; i < side; i++) trace += square(i, i);
        bool rough = false;
        EACH(i, square.size()) rough |= i / side != i % side && fabs(gram[i]) > 1e-10 * trace;
        if (!__syncthreads_or(rough)) break;
        for (int round = 0; round < players - 1; round++) {
            EACH(pair, players / 2) {
                int p, q;
                members(pair, round, players, p, q);
                double tangent = 0;
                if (q < side && square(p, q) != 0) {
                    double ratio = (square(q, q) - square(p, p)) / (2 * square(p, q));
                    tangent = copysign(1.0, ratio) / (fabs(ratio) + sqrt(ratio * ratio + 1));
                }
                spare[2 * pair] = 1 / sqrt(tangent * tangent + 1);
                spare[2 * pair + 1] = tangent * spare[2 * pair];
            }
            __syncthreads();
            rotate_columns(square, round, players);
            rotate_columns(vectors, round, players);
            __syncthreads();
            rotate_columns(square.transposed(), round, players);
            __syncthreads();
        }
    }
    int top = 0;
    for (int i = 1; i < side; i++) top = square(i, i) > square(top, top) ? i : top;
    __syncthreads();
    return top;
}

__device__ double norm_estimate(Matrix source) {
    if (source.rows > source.columns) source = source.transposed();
    double largest = gram[decompose(source, false) * (source.rows + 1)];
    __syncthreads();
    return sqrt(largest < 0 ? 0 : largest);
}

// `source` times the layers before this one. Before the first layer there are only the inputs' factors.
__device__ Matrix times_before(double* into, Matrix source, Matrix before, Layers net) {
    if (before.at) return multiply(into, source, before);
    EACH(i, source.size()) into[i] = source.at[i] * net.into(i % source.columns);
    __syncthreads();
    return matrix(into, source.rows, source.columns);
}

__device__ __noinline__ double envelope_of(Layers net) {
    for (int layer = 0; layer < net.count(); layer++) {
        Matrix sum = net.sum(layer);
        const float* block = net.weights + net.start(layer);
        EACH(i, sum.size()) {
            double total = 0;
            for (int hop = 0; hop < net.hops(); hop++) total += net.reach(hop) * fabs((double)block[hop * sum.size() + i]);
            sum.at[i] = total;
        }
    }
    Matrix last = net.after(net.count() - 1);
    EACH(i, last.size()) last.at[i] = i / last.rows == i % last.rows ? net.out_of(i % last.rows) : 0;
    __syncthreads();
    for (int layer = net.count() - 1; layer; layer--) multiply(net.after(layer - 1).at, net.after(layer), net.sum(layer));
    return norm_estimate(times_before(net.slot(WHOLE), multiply(net.slot(PART), net.after(0), net.sum(0)), {}, net));
}

// One layer's weights, by accelerated dual forward-backward iteration.
__device__ void project_layer(Layers net, int layer, Matrix before, double* dual) {
    Matrix after = net.after(layer), ahead = net.whole(AHEAD), previous = net.whole(PREVIOUS);
    Matrix total = matrix(net.slot(TOTAL), net.width(layer + 1), net.width(layer)), push = {};
    double gain = before.at ? norm_estimate(before) : 0, reach = 0, limit = net.limit();
    for (int input = 0; !before.at && input < net.width(0); input++) gain = fmax(gain, net.into(input));
    for (int hop = 0; hop < net.hops(); hop++) reach += net.reach(hop) * net.reach(hop);
    gain *= norm_estimate(after);
    double scale = gain * gain * reach;
    if (!(scale > 0)) return;
    float* block = net.weights + net.start(layer);
    auto size = [&](int hop, int i) {
        return fmax(fabs((double)block[hop * total.size() + i]) - net.reach(hop) * push.at[i], 0.0);
    };
    for (int count = 0; count < net.sizes[3]; count++) {
        double momentum = count / (count + 1 + net.settings[3]);
        EACH(i, ahead.size()) {
            ahead.at[i] = count ? dual[i] + momentum * (dual[i] - previous.at[i]) : dual[i];
            previous.at[i] = dual[i];
        }
        __syncthreads();
        push = multiply(net.slot(PUSH), after.transposed(), times_before(net.slot(PART), ahead, before.transposed(), net));
        EACH(i, total.size()) {
            double added = 0;
            for (int hop = 0; hop < net.hops(); hop++) added += net.reach(hop) * size(hop, i);
            total.at[i] = added;
        }
        __syncthreads();
        Matrix image = times_before(net.slot(IMAGE), multiply(net.slot(PART), after, total), before, net);
        double reached = norm_estimate(image);
        EACH(i, image.size()) image.at[i] += ahead.at[i] * scale;
        __syncthreads();
        // The new dual is what capping the singular values at the limit would remove.
        decompose(image, true);
        Matrix vectors = matrix(basis, image.rows, image.rows);
        Matrix along = multiply(net.slot(PART), vectors.transposed(), image);
        EACH(i, along.size()) {
            double square = gram[i / along.columns * (along.rows + 1)];
            along.at[i] *= (1 - limit / sqrt(fmax(square, limit * limit))) / scale;
        }
        __syncthreads();
        multiply(dual, vectors, along);
        if (fabs(reached - limit) < net.settings[2] * limit) break;
    }
    EACH(i, net.hops() * total.size()) block[i] = copysignf(size(i / total.size(), i % total.size()), block[i]);
    __syncthreads();
}

// `status` gets the factor that brings the last layer under the limit, and the bound with that factor.
__device__ void record(Layers net, double envelope, float* status) {
    if (threadIdx.x) return;
    net.envelope() = envelope;
    status[0] = envelope > net.limit() ? net.limit() / envelope : 1;
    status[1] = envelope > net.limit() ? net.limit() : envelope;
}

#define KERNEL(name, ...) \
    extern "C" __global__ void __launch_bounds__(MOST_THREADS) \
    name(float* weights, double* work, const double* settings, const int* sizes, __VA_ARGS__)

KERNEL(measure, float* status) {
    Layers net = {weights, work, settings, sizes};
    record(net, envelope_of(net), status);
}

KERNEL(project, float* status, double* duals) {
    Layers net = {weights, work, settings, sizes};
    double envelope = envelope_of(net);
    Matrix before = {};
    for (int layer = 0; layer < net.count() && envelope > net.limit() * (layer ? 1 + settings[2] : 1); layer++) {
        if (layer) before = times_before(net.slot(BEFORE + layer % 2), net.sum(layer - 1), before, net);
        project_layer(net, layer, before, duals + layer * net.whole(WHOLE).size());
        envelope = envelope_of(net);
    }
    record(net, envelope, status);
}

// Removes the component of the gradient whose only effect is to raise the bound.
KERNEL(remove_outward_gradient, float* gradient) {
    Layers net = {weights, work, settings, sizes};
    double envelope = net.envelope(), pull = 0;
    if (!(envelope > settings[1] * net.limit())) return;
    int last = net.start(net.count() - 1);
    EACH(i, net.start(net.count()) - last) pull -= (double)gradient[last + i] * weights[last + i];
    spare[threadIdx.x] = pull;
    __syncthreads();
    pull = 0;
    for (unsigned thread = 0; thread < blockDim.x; thread++) pull += spare[thread];
    if (!(pull > 0)) return;
    Matrix left = {basis + decompose(net.whole(WHOLE), true), 1, net.outputs(), 0, net.outputs()};
    Matrix right = times_before(net.slot(BEFORE), multiply(net.slot(PART), left, net.whole(WHOLE)), {}, net);
    for (int layer = 0; layer < net.count(); layer++) {
        Matrix ahead = multiply(net.slot(PART), left, net.after(layer)), sum = net.sum(layer);
        int start = net.start(layer);
        EACH(i, net.hops() * sum.size()) {
            float weight = weights[start + i];
            int sign = sizes[4] ? (weight > 0) - (weight < 0) : 1, entry = i % sum.size();
            double slope = net.reach(i / sum.size()) * ahead.at[entry / sum.columns] * right.at[entry % sum.columns];
            gradient[start + i] += sign * slope * pull / (envelope * envelope);
        }
        right = multiply(net.slot(BEFORE + (layer + 1) % 2), right, sum.transposed());
    }
}
