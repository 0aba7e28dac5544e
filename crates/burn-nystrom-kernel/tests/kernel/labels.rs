//! Classes, probabilities and accuracy, for each way of writing targets.

use burn::tensor::{DType, Tensor};
use burn_nystrom_kernel::*;

use crate::common::*;

/// Points of the plane, with the targets that `encode` makes of one-hot classes.
fn disc(encode: impl Fn(Tensor<2>) -> Tensor<2>) -> Problem {
    let inputs = uniform([400, 2], 1);
    let landmarks = LandmarksConfig::new(30).init(&inputs).unwrap();
    Problem { targets: encode(one_hot(&in_disc(&inputs), 2)), inputs, landmarks }
}

fn summary(problem: &Problem) -> Summary {
    problem.summary(Kernel::Gaussian { beta: 10.0 })
}

fn ridge(summary: &Summary) -> Result<KernelModel> {
    RidgeConfig::new(1e-3).fit(summary)
}

#[test]
fn one_column_of_two_labels_gets_its_true_accuracy() {
    for (low, high) in [(0.0, 1.0), (-1.0, 1.0), (1.0, 2.0), (0.1, 0.9)] {
        let problem = disc(|classes| classes.narrow(1, 1, 1) * (high - low) + low);
        let (inputs, targets, summary) = (&problem.inputs, &problem.targets, summary(&problem));
        for model in [ridge(&summary), NmfConfig::new(1).with_signed(low < 0.0).fit(&summary)] {
            let model = model.unwrap();
            let prediction = model.predict(inputs).unwrap();
            let pairs = prediction.classes.iter().zip(in_disc(inputs));
            let right = pairs.filter(|&(class, truth)| *class == Some(truth)).count();
            assert!(right > 360, "{right} for {low} and {high}");

            let accuracy = |targets: Tensor<2>| model.score(inputs, &targets).unwrap().accuracy;
            assert_eq!(accuracy(targets.clone().cast(DType::F32)), Some(right as f64 / 400.0));
            assert_eq!(accuracy(low + high - targets.clone()), Some((400 - right) as f64 / 400.0));
            assert_eq!(accuracy(targets.clone() + 5.0), None);
            for (share, class) in values(&prediction.probability).iter().zip(prediction.classes) {
                assert!((0.0..=1.0).contains(share) && class == Some(usize::from(*share > 0.5)));
            }
        }
    }
}

#[test]
fn smoothed_and_signed_rows_are_labels_too() {
    for (scale, shift) in [(1.0, 0.0), (0.8, 0.1), (2.0, -1.0)] {
        let problem = disc(|classes| classes * scale + shift);
        let score = ridge(&summary(&problem)).unwrap().score(&problem.inputs, &problem.targets);
        assert!(score.unwrap().accuracy.unwrap() > 0.9);
    }
}

#[test]
fn regression_has_no_accuracy_to_report_or_to_choose_by() {
    let smooth = Problem::new(100, 8, 2);
    for columns in [1, 3] {
        let problem =
            Problem { targets: smooth.targets.clone().narrow(1, 0, columns), ..smooth.clone() };
        let (inputs, targets) = (&problem.inputs, &problem.targets);
        let summaries = [problem.summary(GAUSSIAN)];
        let best = Criterion::SquaredError.select(&summaries, ridge, inputs, targets).unwrap();
        assert_eq!(best.score.accuracy, None);
        let classes = best.model.predict(inputs).unwrap().classes;
        assert!(classes.iter().all(|class| class.is_none() == (columns == 1)));
        assert_refused(
            Criterion::Accuracy.select(&summaries, ridge, inputs, targets),
            "not labels",
        );
    }
}

#[test]
fn probabilities_sum_to_one_under_every_normalization() {
    use Normalization::*;
    let problem = Problem::new(100, 8, 3);
    for normalization in [ColumnSums, ColumnNorms, TotalSum, None, Fixed] {
        let config = NmfConfig::new(3).with_normalization(normalization);
        let model = config.fit(&problem.summary(GAUSSIAN)).unwrap();
        let totals = model.predict(&problem.inputs).unwrap().probability.sum_dim(1);
        assert_close(&totals, &totals.ones_like(), 1e-6, &format!("{normalization:?}"));
    }
}
