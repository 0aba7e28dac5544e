//! Choosing landmarks and a bandwidth.

use burn::tensor::{DType, Device, Tensor};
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
fn too_few_distinct_rows_give_repeated_landmarks_that_reach_halfway() {
    let inputs = uniform([2, 3], 2).repeat_dim(0, 10);
    for method in [KMeansPlusPlus, KMeans, Random] {
        let landmarks = choose(12, method, &inputs);
        let mut points = sorted(&tensor(landmarks.points()));
        points.dedup();
        assert_eq!(points, sorted(&uniform([2, 3], 2)));

        let summary = SummaryConfig::new().summarize(&landmarks, &inputs, &inputs).unwrap();
        let gap = (points[0].iter().zip(&points[1])).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        assert_values_close(&[summary.kernel().beta().unwrap()], &[2.0 / gap], 1e-12, "beta");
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
    assert!(want.median_distance() > 0.1);
    let rounded = Landmarks::new(inputs.clone().cast(DType::F32)).unwrap();
    assert_eq!(Bandwidth::nearest_landmark(&inputs, &rounded).unwrap(), want);
    for method in [KMeansPlusPlus, KMeans, Random] {
        let landmarks = choose(300, method, &inputs);
        assert_eq!(Bandwidth::nearest_landmark(&inputs, &landmarks).unwrap(), want);
    }
}

/// The default pipeline's score on `test`, where the classes are the sides of a circle.
fn default_score(config: LandmarksConfig, inputs: &Tensor<2>, test: &Tensor<2>) -> Score {
    let label = |inputs: &Tensor<2>| one_hot(&in_disc(inputs), 2);
    let landmarks = config.init(inputs).unwrap();
    let summary = SummaryConfig::new().summarize(&landmarks, inputs, &label(inputs)).unwrap();
    let model = NmfConfig::new(2).fit(&summary).unwrap();
    model.score(test, &label(test)).unwrap()
}

#[test]
fn a_majority_of_equal_or_nearly_equal_rows_leaves_the_others_in_reach() {
    for method in [KMeansPlusPlus, KMeans, Random] {
        let score = |count: usize, noise: f64| {
            let repeated = uniform([count, 2], 1) * noise + 0.3;
            let inputs = Tensor::cat(vec![uniform([2000, 2], 2), repeated], 0);
            let config = LandmarksConfig::new(30).with_method(method);
            default_score(config, &inputs, &uniform([1000, 2], 3))
        };
        let of_a_minority = score(1500, 0.0).accuracy.unwrap();
        for (count, noise) in [(1990, 0.0), (2500, 0.0), (2500, 1e-6), (2500, 1e-3)] {
            let found = score(count, noise);
            assert!(found.unsupported < 10, "{method:?}, {count}: {found:?}");
            // Random landmarks fall where the rows are, so near-copies take over half of them.
            let least = if method == Random && noise > 0.0 { 0.7 } else { of_a_minority - 0.02 };
            assert!(found.accuracy.unwrap() > least, "{method:?}, {count}: {found:?}");
        }
    }
}

#[test]
fn landmarks_on_most_samples_still_reach_new_ones() {
    for method in [KMeansPlusPlus, KMeans, Random] {
        for count in [98, 120, 199] {
            let config = LandmarksConfig::new(count).with_method(method);
            let found = default_score(config, &uniform([200, 2], 4), &uniform([1000, 2], 5));
            assert!(found.accuracy.unwrap() > 0.85, "{method:?}, {count}: {found:?}");
        }
    }
}

#[test]
fn neither_copies_nor_an_offset_nor_a_few_outliers_upset_the_bandwidth() {
    let inputs = uniform([500, 2], 6);
    let between = |inputs: Tensor<2>| Bandwidth::nearest_neighbor(&inputs).unwrap();
    let to_landmarks = |inputs: Tensor<2>| {
        Bandwidth::nearest_landmark(&inputs, &choose(20, KMeansPlusPlus, &inputs)).unwrap()
    };
    let outliers = Tensor::cat(vec![inputs.clone(), uniform([5, 2], 7) * 1e4], 0);
    for changed in [inputs.clone().repeat_dim(0, 3), inputs.clone() + 1e9, outliers] {
        for bandwidth in [between, to_landmarks] {
            let [got, want] = [&changed, &inputs].map(|it| bandwidth(it.clone()).median_distance());
            assert!((0.5..1.3).contains(&(got / want)), "{got}, not {want}");
        }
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
