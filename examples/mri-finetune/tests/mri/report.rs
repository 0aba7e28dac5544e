//! Scores.

use mri_finetune::Confusion;

#[track_caller]
fn assert_near<const N: usize>(found: [f64; N], expected: [f64; N]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 5e-4), "{found:?}");
}

#[test]
fn the_published_row_for_ngd_gives_its_published_scores() {
    let confusion = Confusion(vec![vec![28, 2], vec![7, 39]]);
    assert_eq!(confusion.binary(), Some([39, 28, 2, 7]));
    assert_near([confusion.accuracy()], [0.882]);
    assert_near(confusion.precision_recall_f1(), [39.0 / 41.0, 39.0 / 46.0, 0.897]);
    // From SciPy's `binomtest(67, 76).proportion_ci(method="wilson")`.
    assert_near(confusion.interval(), [0.7900, 0.9364]);
}

#[test]
fn more_classes_are_averaged_and_a_class_never_predicted_scores_zero() {
    let confusion = Confusion::new(3, [(0, 0), (0, 0), (1, 1), (1, 0), (2, 1)]);
    assert_eq!(confusion.binary(), None);
    assert_near(confusion.precision_recall_f1(), [(2.0 / 3.0 + 0.5) / 3.0, 0.5, 1.3 / 3.0]);
}
