//! Saving and loading.

use std::fs;

use burn_nystrom_kernel::*;

use crate::common::*;

#[test]
fn everything_comes_back_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("saved.json");
    let mut problem = Problem::new(50, 6, 1);
    problem.landmarks = LandmarksConfig::new(6).init(&problem.inputs).unwrap();
    problem.landmarks.save(path).unwrap();
    assert_eq!(Landmarks::load(path).unwrap(), problem.landmarks);

    for config in KERNELS.map(config).into_iter().chain([SummaryConfig::new()]) {
        let summary = problem.summarize(&config).unwrap();
        summary.save(path).unwrap();
        assert_eq!(Summary::load(path).unwrap(), summary);
        let model = NmfConfig::new(2).fit(&summary).unwrap();
        model.save(path).unwrap();
        assert_eq!(KernelModel::load(path).unwrap(), model);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn version_1_files_still_load() {
    let inputs = tensor([[0.0], [1.0], [4.0], [5.0]]);
    let targets = one_hot(&[0, 0, 1, 1], 2);
    let landmarks = Landmarks::load(data_file("landmarks-v1.json")).unwrap();
    let problem = Problem { inputs, targets, landmarks };
    let mut summary = Summary::load(data_file("summary-v1.json")).unwrap();
    assert_eq!(summary.kernel(), Kernel::Gaussian { beta: 2.0 });
    problem.assert_summarized_by(&summary, 1e-12);

    let saved = KernelModel::load(data_file("model-v1.json")).unwrap();
    assert_eq!(saved.score(&problem.inputs, &problem.targets).unwrap().accuracy, Some(1.0));
    // An old shard merges with a new one. The same data twice has the same best fit.
    summary.merge(&problem.summary(summary.kernel())).unwrap();
    let refitted = NmfConfig::new(2).fit(&summary).unwrap();
    assert_close(&tensor(refitted.coefficients()), &tensor(saved.coefficients()), 1e-8, "C");
}

#[test]
fn a_version_1_summary_whose_median_distance_was_zero_keeps_its_kernel() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = fs::read_to_string(data_file("summary-v1.json")).unwrap();
    fs::write(&file, text.replace("\"median_distance\":0.5", "\"median_distance\":0.0")).unwrap();
    let summary = Summary::load(&file).unwrap();
    assert_eq!((summary.kernel(), summary.heuristic()), (Kernel::Gaussian { beta: 2.0 }, None));
}

#[test]
fn a_version_1_model_predicts_as_it_did_after_another_save() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = fs::read_to_string(data_file("model-v1.json")).unwrap();
    let sample = tensor([[0.0]]);
    // One output, from a basis whose columns do not sum to 1.
    fs::write(&file, text.replace("[[1.0,0.0],[0.0,1.0]]", "[[0.5,0.0]]")).unwrap();
    KernelModel::load(&file).unwrap().save(&file).unwrap();
    let model = KernelModel::load(&file).unwrap();
    let prediction = model.predict(&sample).unwrap();
    assert_close(&prediction.response, &tensor([[0.5]]), 1e-9, "response");
    assert_close(&prediction.probability, &tensor([[0.5]]), 1e-9, "probability");
    assert_eq!(prediction.classes, [Some(0)]);
    assert_eq!(model.score(&sample, &tensor([[1.0]])).unwrap().accuracy, None);
}

#[test]
fn a_version_2_model_loads_with_its_labels() {
    let model = KernelModel::load(data_file("model-v2.json")).unwrap();
    let prediction = model.predict(&tensor([[0.0], [5.0]])).unwrap();
    assert_close(&prediction.response, &tensor([[-0.5], [0.5]]), 1e-9, "response");
    assert_close(&prediction.probability, &tensor([[0.25], [0.75]]), 1e-9, "probability");
    assert_eq!(prediction.classes, [Some(0), Some(1)]);
}

#[test]
fn other_and_damaged_files_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("summary.json");
    assert_refused(Summary::load(path), "summary.json");
    assert_refused(
        Summary::load(data_file("model-v1.json")),
        "found \"burn-nystrom-kernel model\"",
    );
    assert_refused(Summary::load(data_file("iris.json")), "not a whole");

    let text = fs::read_to_string(data_file("summary-v1.json")).unwrap();
    for (text, cause) in [
        (text[..text.len() / 2].to_owned(), "not a whole"),
        (text.replace("\"version\":1", "\"version\":2"), "version 2"),
        (text.replace("\"gram\":[", "\"gram\":[[1,2],"), "2 rows in S"),
        (text.replace("\"gram\":[", "\"gram\":[[1],"), "unequal length"),
        (text.replace("\"beta\":2", "\"beta\":-2"), "beta must be positive"),
    ] {
        fs::write(path, text).unwrap();
        assert_refused(Summary::load(path), cause);
    }
    let summary = Problem::new(5, 2, 0).summary(GAUSSIAN);
    assert_refused(summary.save(folder.path().join("missing/summary.json")), "missing");
}
