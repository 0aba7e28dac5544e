//! However the data is cut up, the result is the explicit matrix's.

use burn::tensor::Tensor;
use burn_nystrom_kernel::*;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};

use crate::common::*;

/// The data in consecutive chunks of random sizes.
fn chunks(problem: &Problem, rng: &mut ChaCha8Rng) -> Vec<(Tensor<2>, Tensor<2>)> {
    let (mut sizes, mut left) = (Vec::new(), problem.inputs.dims()[0]);
    while left > 0 {
        sizes.push(rng.random_range(1..=left));
        left -= sizes[sizes.len() - 1];
    }
    let cut = |data: &Tensor<2>| data.clone().split_with_sizes(sizes.clone(), 0);
    cut(&problem.inputs).into_iter().zip(cut(&problem.targets)).collect()
}

/// The default fit matches the one-block summary's, and its objective is the explicit residual.
fn assert_same_fit(problem: &Problem, summary: &Summary) {
    let one_block = config(summary.kernel()).with_block_rows(Some(usize::MAX));
    let nmf = NmfConfig::new(2).with_tolerance(0.0).with_max_iterations(30);
    let want = nmf.fit(&problem.summarize(&one_block).unwrap()).unwrap();
    let got = nmf.fit(summary).unwrap();
    let (basis, coefficients) = (tensor(got.basis()), tensor(got.coefficients()));
    assert_close(&basis, &tensor(want.basis()), 1e-10, "basis");
    assert_close(&coefficients, &tensor(want.coefficients()), 1e-10, "coefficients");

    let fitted = problem.explicit(summary.kernel()).matmul(basis.matmul(coefficients).transpose());
    assert_close(&got.predict(&problem.inputs).unwrap().response, &fitted, 1e-7, "response");
    let residual = (fitted - problem.targets.clone()).square().sum().into_scalar();
    assert_values_close(&[got.report().objective], &[residual], 1e-9, "objective");
}

#[test]
fn any_block_size_gives_the_explicit_result() {
    let problem = Problem::new(53, 7, 1);
    for kernel in KERNELS {
        for block_rows in [1, 2, 7, 52, 53, 54, usize::MAX] {
            let summary =
                problem.summarize(&config(kernel).with_block_rows(Some(block_rows))).unwrap();
            assert_eq!(summary.blocks(), 53usize.div_ceil(block_rows));
            problem.assert_summarized_by(&summary, 1e-12);
            assert_same_fit(&problem, &summary);

            let blocks =
                (0..summary.blocks()).map(|at| summary.block(&problem.inputs, at).unwrap());
            assert_close(&Tensor::cat(blocks.collect(), 0), &problem.explicit(kernel), 1e-12, "A");
        }
    }
}

#[test]
fn any_stream_or_sharding_gives_the_explicit_result() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (seed, kernel) in (0..24).zip(KERNELS.into_iter().cycle()) {
        // Some have more distinct targets than a summary keeps.
        let problem = Problem::new(rng.random_range(1..2500), rng.random_range(1..20), seed);
        let config = config(kernel).with_block_rows(Some(rng.random_range(1..700)));
        let mut chunks = chunks(&problem, &mut rng);
        let streamed = config.stream(&problem.landmarks, chunks.clone()).unwrap();

        chunks.shuffle(&mut rng);
        let mut shards =
            chunks.into_iter().map(|chunk| config.stream(&problem.landmarks, [chunk]).unwrap());
        let mut merged = shards.next().unwrap();
        shards.for_each(|shard| merged.merge(&shard).unwrap());

        assert_eq!(merged.blocks(), streamed.blocks());
        for summary in [streamed, merged] {
            problem.assert_summarized_by(&summary, 1e-11);
            assert_same_fit(&problem, &summary);
        }
    }
}

#[test]
fn a_sweep_gives_every_bandwidth_from_one_pass() {
    let problem = Problem::new(200, 9, 2);
    let betas = [0.1, 20.0, 1.0];
    for kernel in &KERNELS[..3] {
        let once = chunks(&problem, &mut ChaCha8Rng::seed_from_u64(3));
        let config = config(*kernel).with_block_rows(Some(16));
        let summaries = config.sweep(&problem.landmarks, &betas, once).unwrap();
        assert_eq!(summaries.len(), 3);
        for (summary, beta) in summaries.iter().zip(betas) {
            assert_eq!(summary.kernel().beta(), Some(beta));
            assert_eq!(std::mem::discriminant(&summary.kernel()), std::mem::discriminant(kernel));
            problem.assert_summarized_by(summary, 1e-12);
        }
    }
}

#[test]
fn runs_repeat_and_threads_do_not_matter() {
    let problem = Problem::new(300, 5, 4);
    let config = config(GAUSSIAN).with_block_rows(Some(8));
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let run = || pool.install(|| problem.summarize(&config).unwrap());
        assert_eq!(run(), run());
        problem.assert_summarized_by(&run(), 1e-12);
    }
}

#[test]
fn empty_chunks_are_skipped() {
    let problem = Problem::new(20, 3, 5);
    let empty = (uniform([0, 4], 0), uniform([0, 3], 0));
    let chunks = [empty.clone(), (problem.inputs.clone(), problem.targets.clone()), empty];
    let summary = config(GAUSSIAN).stream(&problem.landmarks, chunks).unwrap();
    assert_eq!(summary, problem.summary(GAUSSIAN));
}
