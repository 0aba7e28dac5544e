//! The steps against the manual's formula, in dense f64 matrices.

use faer::Side;

use super::*;

const STEPS: u64 = 45;

/// `function` of a symmetric matrix, through its eigenvalues.
fn apply(matrix: &Mat<f64>, function: impl Fn(f64) -> f64) -> Mat<f64> {
    let pairs = matrix.self_adjoint_eigen(Side::Lower).unwrap();
    let values: Col<f64> = pairs.S().column_vector().iter().map(|&it| function(it)).collect();
    pairs.U() * values.as_diagonal() * pairs.U().transpose()
}

fn trace(matrix: &Mat<f64>) -> f64 {
    matrix.diagonal().column_vector().sum()
}

fn rms(matrix: &Mat<f64>) -> f64 {
    matrix.norm_l2() / ((matrix.nrows() * matrix.ncols()) as f64).sqrt()
}

/// One side's covariance, in full.
struct Covariance {
    probes: Mat<f64>,
    matrix: Mat<f64>,
    trace: f64,
    whitening: Mat<f64>,
}

impl Covariance {
    fn new(probes: &TensorData) -> Self {
        let ([size, length], values) = (probes.shape().dims(), probes.try_to_vec_as().unwrap());
        Self {
            probes: Mat::from_fn(size, length, |i, j| values[i * length + j]),
            matrix: Mat::zeros(length, length),
            trace: 0.0,
            whitening: Mat::identity(length, length),
        }
    }

    fn add(&mut self, matrix: Mat<f64>) {
        self.trace += trace(&matrix);
        self.matrix += matrix;
    }

    fn refresh(&mut self, kept: f64) {
        let (size, length) = self.probes.shape();
        let products = &self.probes * &self.matrix;
        let core = &products * self.probes.transpose();
        let nystrom = match size == length {
            true => self.matrix.clone(),
            false => products.transpose() * apply(&core, f64::recip) * &products,
        };
        let pairs = nystrom.self_adjoint_eigen(Side::Lower).unwrap();
        let level = match length - size {
            0 => pairs.S()[0],
            rest => (self.trace - trace(&nystrom)) / rest as f64,
        };
        let damping = 1e-5 * self.trace / length as f64;
        let mut variances: Vec<f64> =
            (0..length).map(|i| nystrom[(i, i)] + level + damping).collect();
        let by_place = variances.clone();
        variances.sort_by(f64::total_cmp);
        let limit = 1e3 * variances[(length - 1) / 2];
        self.whitening = Mat::identity(length, length);
        for index in length - size..length {
            let (value, vector) = (pairs.S()[index], pairs.U().col(index));
            let parts = vector.iter().zip(&by_place);
            let excess: f64 = parts.map(|(part, it)| part * part * (it / limit).max(1.0)).sum();
            let factor = (level + damping) / (value.max(level) + damping) / excess;
            self.whitening += vector * vector.transpose() * (factor.sqrt() - 1.0);
        }
        self.probes = pairs.U().subcols(length - size, size).transpose().to_owned();
        (self.matrix, self.trace) = (nystrom * kept, self.trace * kept);
    }
}

/// The [`gradient`] with its first row in these `units`.
fn raw(shape: [usize; 2], units: f64, step: u64) -> Mat<f64> {
    let gradient = gradient(shape, step);
    Mat::from_fn(shape[0], shape[1], |i, j| gradient[(i, j)] * if i == 0 { units } else { 1.0 })
}

/// The weights after steps 2 to [`STEPS`], where the first had no gradient and left these `probes`.
fn dense(mut weights: Mat<f64>, units: f64, probes: [&TensorData; 2]) -> Mat<f64> {
    let [beta_1, beta_2, epsilon] = [0.8f32, 0.99, 1e-8].map(f64::from);
    let [mut left, mut right] = probes.map(Covariance::new);
    let gain = (rms(&weights) / 0.3).clamp(1.0, 4.0);
    let (mut momentum, mut power) = (&weights * 0.0, 0.0);
    for step in 2..=STEPS {
        let gradient = raw(weights.shape().into(), units, step);
        momentum = momentum * beta_1 + &gradient * (1.0 - beta_1);
        power = beta_2 * power + (1.0 - beta_2) * rms(&gradient).powi(2);
        if step <= 10 || step % 4 == 0 {
            let unit = &gradient / rms(&gradient);
            let (for_left, for_right) = (&unit * &right.whitening, &left.whitening * &unit);
            left.add(&for_left * for_left.transpose());
            right.add(for_right.transpose() * &for_right);
        }
        if step <= 10 || step % 20 == 0 {
            let kept = if step <= 10 { 0.5 } else { 0.8 };
            left.refresh(kept);
            right.refresh(kept);
        }
        let ahead = &momentum * beta_1 + &gradient * (1.0 - beta_1);
        let direction = &left.whitening * ahead * &right.whitening;
        let [total_1, total_2] = [beta_1, beta_2].map(|beta| 1.0 - beta.powi(step as i32));
        let length = rms(&momentum) / total_1 / ((power / total_2).sqrt() + epsilon);
        let scaled = &direction * (length / rms(&direction));
        let (rows, columns) = scaled.shape();
        weights -=
            Mat::from_fn(rows, columns, |i, j| scaled[(i, j)].clamp(-4.0, 4.0)) * (RATE * gain);
    }
    weights
}

fn check(device: &Device, dtype: DType, tolerance: f64) {
    // Sides that the sketch spans, and sides that it does not; weights of an embedding's size; and
    // an input in larger units.
    for (shape, rank, size, units) in [
        ([6, 6], 32, 0.1, 1.0),
        ([12, 9], 3, 0.1, 1.0),
        ([40, 30], 4, 1.0, 1.0),
        ([12, 9], 3, 0.1, 6.0),
    ] {
        let start = gaussian(shape[0], shape[1], 0) * size;
        let optimizer = LayerNystromConfig::new().with_rank(rank).build();
        let first = tensor(&start, device, dtype);
        let run = Run::new(optimizer, first.clone()).step(first.zeros_like());
        let state = entries(&run.state);
        let expected =
            dense(start.clone(), units, [&state["rows_probes"], &state["columns_probes"]]);
        let expected = column(tensor(&(expected - start), &Device::flex(), DType::F64));
        let gradients = (2..=STEPS).map(|step| like(&first, raw(shape, units, step)));
        let end = gradients.fold(run, Run::step);
        assert_near(&(end.values() - column(first)), &expected, tolerance);
    }
}

fn steps_follow_the_dense_formula(device: &Device) {
    check(device, DType::F32, 2e-3);
}

on_every_back_end!(steps_follow_the_dense_formula);

#[test]
fn in_f64_they_follow_it_to_rounding() {
    check(&Device::flex(), DType::F64, 1e-9);
    check(&support::Backend::Ndarray.device().unwrap(), DType::F64, 1e-9);
}

#[test]
fn the_fused_loops_agree_with_tensors_where_they_are_cut_up_for_threads() {
    for shape in [[517, 301], [150, 900]] {
        let start = weights(shape, &Device::flex());
        let [single, double] = [DType::F32, DType::F64].map(|dtype| {
            let run = Run::new(LayerNystromConfig::new().build(), start.clone().cast(dtype));
            run.steps(0..24).values() - column(start.clone())
        });
        assert_near(&single, &double, 2e-3);
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let [one, four] = [1, 4].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let start = weights([517, 301], &Device::flex());
        pool.install(|| Run::new(LayerNystromConfig::new().build(), start).steps(0..12).values())
    });
    assert!(one == four);
}
