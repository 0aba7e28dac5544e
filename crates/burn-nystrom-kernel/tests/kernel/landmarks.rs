//! Choosing landmarks and a bandwidth.

use burn::tensor::{Device, Tensor};
use burn_nystrom_kernel::{LandmarkMethod::*, *};

use crate::common::*;

fn sorted(points: &Tensor<2>) -> Vec<Vec<f64>> {
    let mut rows = rows(points);
    rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
    rows
}

fn choose(count: usize, method: LandmarkMethod, inputs: &Tensor<2>) -> Landmarks {
    LandmarksConfig::new(count).with_method(method).init(inputs).unwrap()
}

#[test]
fn k_means_finds_the_means_of_separate_clusters() {
    for offset in [0.0, 1e9] {
        let clusters = [0, 1, 2].map(|at| uniform([200, 2], at) + (offset + 100.0 * at as f64));
        let means = Tensor::cat(clusters.iter().map(|it| it.clone().mean_dim(0)).collect(), 0);
        for method in [KMeansPlusPlus, KMeans] {
            let landmarks = choose(3, method, &Tensor::cat(clusters.to_vec(), 0));
            let found = sorted(&tensor(landmarks.points())).concat();
            assert_values_close(&found, &values(&means), 1e-13, &landmarks.to_string());
        }
    }
}

#[test]
fn each_k_means_landmark_is_the_mean_of_the_rows_nearest_to_it() {
    let inputs = uniform([700, 3], 4);
    for method in [KMeansPlusPlus, KMeans] {
        let points = tensor(choose(60, method, &inputs).points());
        let offsets = inputs.clone().unsqueeze_dim::<3>(1) - points.clone().unsqueeze_dim(0);
        let nearest = offsets.square().sum_dim(2).argmin(1).try_into_vec_as::<i64>().unwrap();
        let members =
            one_hot(&Vec::from_iter(nearest.iter().map(|&it| it as usize)), 60).transpose();
        let means = members.clone().matmul(inputs.clone()) / members.sum_dim(1);
        assert_values_close(&values(&points), &values(&means), 1e-13, &format!("{method:?}"));
    }
}

/// Of four points three become seeds, and the one that does not shows in where Lloyd's steps end.
#[test]
fn seeds_are_drawn_in_proportion_to_their_squared_distances() {
    const POINTS: [f64; 4] = [0.0, 1.0, 2.5, 4.4];
    fn chance_to_be_left(point: usize, seeds: &[usize]) -> f64 {
        let gap = |at: usize| {
            seeds
                .iter()
                .map(|&seed| (POINTS[at] - POINTS[seed]).powi(2))
                .reduce(f64::min)
                .unwrap_or(1.0)
        };
        let next = (0..4).filter(|at| *at != point && !seeds.contains(at));
        let paths = next.map(|at| gap(at) * chance_to_be_left(point, &[seeds, &[at]].concat()));
        if seeds.len() == 3 { 1.0 } else { paths.sum::<f64>() / (0..4).map(gap).sum::<f64>() }
    }
    let inputs = tensor(POINTS.map(|point| [point]));
    let ends: Vec<Vec<f64>> = (0..4000)
        .map(|seed| LandmarksConfig::new(3).with_seed(seed).init(&inputs).unwrap())
        .map(|landmarks| sorted(&tensor(landmarks.points())).concat())
        .collect();
    for (left, end) in [(2, [0.0, 1.75, 4.4]), (3, [0.0, 1.0, 3.45])] {
        let is_end = |found: &&Vec<f64>| found.iter().zip(end).all(|(a, b)| (a - b).abs() < 1e-9);
        let share = ends.iter().filter(is_end).count() as f64 / 4000.0;
        let chance = chance_to_be_left(left, &[]);
        assert!((share - chance).abs() < 4.0 * (chance / 4000.0).sqrt(), "{share} for {chance}");
    }
}

#[test]
fn random_landmarks_are_distinct_rows_of_the_whole_data() {
    let inputs = Tensor::arange(0..1000, &Device::flex()).float().reshape([1000, 1]);
    let config = LandmarksConfig::new(50).with_method(Random).with_subsample(50);
    let mut points = sorted(&tensor(config.init(&inputs).unwrap().points())).concat();
    points.dedup();
    assert_eq!(points.len(), 50);
    assert!(points.iter().all(|point| point.fract() == 0.0));
    assert!(points[0] < 200.0 && points[49] > 800.0);
}

#[test]
fn the_seed_decides() {
    let inputs = uniform([400, 3], 1);
    for method in [KMeansPlusPlus, KMeans, Random] {
        let config = LandmarksConfig::new(8).with_method(method).with_subsample(100);
        let points = |seed| config.clone().with_seed(seed).init(&inputs).unwrap().points();
        assert_eq!(points(1), points(1));
        assert_ne!(points(1), points(2));
        assert_eq!(config.init(&inputs).unwrap().chosen_by(), Some(&config));
    }
}

#[test]
fn too_few_distinct_rows_give_repeated_landmarks_and_a_warning() {
    let inputs = uniform([2, 3], 2).repeat_dim(0, 10);
    for method in [KMeansPlusPlus, KMeans, Random] {
        let landmarks = choose(12, method, &inputs);
        let mut points = sorted(&tensor(landmarks.points()));
        points.dedup();
        assert_eq!(points, sorted(&uniform([2, 3], 2)));

        let summary = SummaryConfig::new().summarize(&landmarks, &inputs, &inputs).unwrap();
        assert!(summary.heuristic().unwrap().is_degenerate());
        assert_eq!(summary.kernel(), Kernel::Gaussian { beta: 0.5 / f64::EPSILON });
        assert!(summary.to_string().contains("warning"));
        Problem { inputs: inputs.clone(), targets: inputs.clone(), landmarks }
            .assert_summarized_by(&summary, 1e-12);
    }
}

#[test]
fn the_median_counts_zeros_and_averages_the_middle_two() {
    let landmarks = Landmarks::new(tensor([[0.0], [100.0]])).unwrap();
    let inputs = tensor([[0.0], [101.0], [3.0], [90.0]]);
    let bandwidth = Bandwidth::nearest_landmark(&inputs, &landmarks).unwrap();
    assert_eq!((bandwidth.median_distance(), bandwidth.beta()), (2.0, 0.125));
}

#[test]
fn samples_skip_themselves_when_they_are_the_landmarks() {
    let inputs = uniform([300, 3], 3);
    let want = Bandwidth::nearest_neighbor(&inputs).unwrap();
    assert!(!want.is_degenerate());
    for method in [KMeansPlusPlus, KMeans, Random] {
        let landmarks = choose(300, method, &inputs);
        assert_eq!(Bandwidth::nearest_landmark(&inputs, &landmarks).unwrap(), want);
    }
}

/// The crate tells a CPU by the device's name, which a new Burn could change without an error.
#[test]
fn cpu_back_ends_get_blocks_that_fit_the_cache() {
    for backend in [support::Backend::Cpu, support::Backend::Ndarray] {
        let inputs = Tensor::ones([5000, 1], &backend.device().unwrap());
        let config = SummaryConfig::new().with_kernel(Some(GAUSSIAN));
        let summary = config.summarize(&choose(1, Random, &inputs), &inputs, &inputs).unwrap();
        assert_eq!(summary.block_rows(), 4096);
    }
}

#[test]
fn a_summary_describes_itself() {
    let inputs = tensor([[0.0], [1.0], [10.0], [11.0], [12.0]]);
    let config = SummaryConfig::new().with_block_rows(Some(2));
    let summary = config.summarize(&choose(2, KMeansPlusPlus, &inputs), &inputs, &inputs).unwrap();
    let want = "\
Kernel summary
  samples    5
  outputs    1
  landmarks  2 of dimension 1, by k-means++ from at most 10000 rows (seed 123)
  kernel     Gaussian (beta 2.0000e0), from a median distance of 5.0000e-1
  blocks     3 of at most 2 rows, in f64";
    assert_eq!(summary.to_string(), want);
}
