//! Replays the R package nmfkc's output, in which samples are columns.

use std::path::Path;

use burn::tensor::{Tensor, TensorData};
use burn_nystrom_kernel::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::common::{
    Problem, assert_close, assert_values_close, config, data_file, one_hot, tensor,
};

const TOLERANCE: f64 = 1e-10;

fn read(path: &Path) -> Value {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap()
}

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn matrix(value: &Value) -> Tensor<2> {
    let rows: Vec<Vec<f64>> = parse(value);
    tensor(TensorData::new(rows.concat(), [rows.len(), rows[0].len()]))
}

fn samples(value: &Value) -> Tensor<2> {
    matrix(value).transpose()
}

/// Compares with a number or an array of numbers.
#[track_caller]
fn expect_numbers(got: &[f64], parent: &Value, key: &str) {
    let want = parent[key].as_f64().map_or_else(|| parse(&parent[key]), |number| vec![number]);
    assert_values_close(got, &want, TOLERANCE, key);
}

#[track_caller]
fn expect_matrix(got: TensorData, parent: &Value, key: &str) {
    assert_close(&tensor(got), &matrix(&parent[key]), TOLERANCE, key);
}

/// nmfkc names the first most probable class even without support, or if no output is positive.
fn forced_classes(prediction: &Prediction) -> Vec<usize> {
    let shares = crate::common::rows(&prediction.probability);
    let first_max =
        |row: &[f64]| row.iter().position(|share| row.iter().all(|other| share >= other)).unwrap();
    let classes = prediction.classes.iter().zip(shares);
    let forced = |(class, row): (&Option<usize>, Vec<f64>)| {
        class.filter(|&class| row[class] > 0.0).unwrap_or_else(|| first_max(&row))
    };
    classes.map(forced).collect()
}

fn accuracy(prediction: &Prediction, file: &Value) -> f64 {
    let truth: Vec<usize> = parse(&file["y_test"]);
    let correct = forced_classes(prediction).iter().zip(&truth).filter(|(a, b)| a == b).count();
    correct as f64 / truth.len() as f64
}

fn fit_config(fit: &Value) -> NmfConfig {
    let normalization = match fit["normalisation"].as_str().unwrap() {
        "colSums" => Normalization::ColumnSums,
        "colSqSums" => Normalization::ColumnNorms,
        "totalSum" => Normalization::TotalSum,
        "none" => Normalization::None,
        "fixed" => Normalization::Fixed,
        other => panic!("unknown normalisation {other}"),
    };
    NmfConfig::new(parse(&fit["rank"]))
        .with_signed(parse(&fit["signed"]))
        .with_normalization(normalization)
        .with_initial_basis(Some(matrix(&fit["X_init"]).into_data()))
        .with_initial_coefficients(Some(matrix(&fit["C_init"]).into_data()))
}

#[track_caller]
fn expect_model(model: &KernelModel, want: &Value) {
    assert_eq!(model.report().iterations, parse::<usize>(&want["iterations"]));
    expect_matrix(model.basis(), want, "X");
    expect_matrix(model.coefficients(), want, "C");
    expect_numbers(&[model.report().objective], want, "objective");
}

fn replay_fit(fit: &Value, summary: &Summary, file: &Value) {
    println!("fit {}", fit["name"]);
    let config = fit_config(fit);
    for (key, updates) in [("after_1", 1), ("after_50", 50)] {
        let exactly = config.clone().with_tolerance(0.0).with_max_iterations(updates);
        expect_model(&exactly.fit(summary).unwrap(), &fit[key]);
    }
    let (model, last) = (config.fit(summary).unwrap(), &fit["final"]);
    expect_model(&model, last);
    assert_eq!(model.report().converged, parse::<bool>(&last["converged"]));
    let monitored = &model.report().history[parse::<usize>(&last["monitor_first"]) - 1..];
    expect_numbers(&monitored[..monitored.len().min(100)], last, "monitor");

    if let Some(test) = fit.get("test") {
        let prediction = model.predict(&samples(&file["U_test"])).unwrap();
        assert_eq!(forced_classes(&prediction), parse::<Vec<usize>>(&test["class"]));
        expect_numbers(&[accuracy(&prediction, file)], test, "accuracy");
        expect_matrix(prediction.response.transpose().into_data(), test, "response");
        expect_matrix(prediction.probability.transpose().into_data(), test, "prob");
    }
}

fn replay_sweep(problem: Problem, config: &NmfConfig, file: &Value) {
    let cases = file["beta_sweep"].as_array().unwrap();
    let betas: Vec<f64> = cases.iter().map(|case| parse(&case["beta"])).collect();
    let inputs = samples(&file["U_test"]);
    let targets = one_hot(&parse::<Vec<usize>>(&file["y_test"]), problem.targets.dims()[1]);
    let data = [(problem.inputs, problem.targets)];
    let summaries = SummaryConfig::new().sweep(&problem.landmarks, &betas, data).unwrap();
    let selection =
        Criterion::SquaredError.select(&summaries, |it| config.fit(it), &inputs, &targets).unwrap();

    for ((case, summary), trial) in cases.iter().zip(&summaries).zip(selection.trials) {
        let model = config.fit(summary).unwrap();
        assert_eq!(model.report().iterations, parse::<usize>(&case["iterations"]));
        expect_numbers(&[model.report().objective], case, "objective");
        expect_numbers(&[trial.score.unwrap().mean_squared_error], case, "test_mse");
        expect_numbers(&[accuracy(&model.predict(&inputs).unwrap(), file)], case, "test_accuracy");
    }
    let error = |case: &&Value| parse::<f64>(&case["test_mse"]);
    let best = cases.iter().min_by(|a, b| error(a).total_cmp(&error(b))).unwrap();
    assert_eq!(selection.model.kernel().beta(), Some(parse(&best["beta"])));
}

#[test]
fn reference() {
    let path = std::env::var_os("KERNEL_REFERENCE").map_or(data_file("iris.json"), Into::into);
    let file = &read(&path);
    let classes = file["classes"].as_array().unwrap().len();
    let problem = Problem {
        inputs: samples(&file["U_train"]),
        targets: one_hot(&parse::<Vec<usize>>(&file["y_train"]), classes),
        landmarks: Landmarks::new(samples(&file["landmarks"])).unwrap(),
    };

    let heuristic = &file["heuristic"];
    let bandwidth = Bandwidth::nearest_landmark(&problem.inputs, &problem.landmarks).unwrap();
    expect_numbers(&[bandwidth.median_distance()], heuristic, "median_distance");
    expect_numbers(&[bandwidth.beta()], heuristic, "beta");
    expect_numbers(&bandwidth.candidates(), heuristic, "candidates");
    expect_numbers(&bandwidth.four_candidates(), heuristic, "candidates_4");
    let without_landmarks = Bandwidth::nearest_neighbor(&problem.inputs).unwrap();
    expect_numbers(&[without_landmarks.beta()], heuristic, "self_beta");

    let blocked = config(Kernel::Gaussian { beta: parse(&file["beta"]) }).with_block_rows(Some(17));
    let summary = problem.summarize(&blocked).unwrap();
    expect_matrix(summary.gram(), file, "S");
    expect_matrix(summary.cross(), file, "G0");
    expect_numbers(&[summary.target_squared_norm()], file, "y_sqnorm");

    let fits = file["fits"].as_array().unwrap();
    fits.iter().for_each(|fit| replay_fit(fit, &summary, file));
    let default = fits.iter().find(|fit| fit["name"] == "default").unwrap();
    // At full rank our own start is nmfkc's, up to an order of columns that the final sort removes.
    if default["rank"] == classes {
        expect_model(&NmfConfig::new(classes).fit(&summary).unwrap(), &default["final"]);
    }
    replay_sweep(problem, &fit_config(default), file);
}

#[test]
fn every_kernel_matches_nmfkc() {
    let file = read(&data_file("kernels.json"));
    let problem = Problem {
        inputs: samples(&file["U"]),
        targets: samples(&file["Y"]),
        landmarks: Landmarks::new(samples(&file["landmarks"])).unwrap(),
    };
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 10);
    for case in cases {
        let parameters: Vec<f64> = [&case["params"]["beta"], &case["params"]["degree"]]
            .into_iter()
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .filter_map(Value::as_f64)
            .collect();
        let kernel = Kernel::named(case["kernel"].as_str().unwrap(), &parameters).unwrap();
        println!("{kernel}");
        let summary = problem.summary(kernel);
        expect_matrix(
            summary.block(&problem.inputs, 0).unwrap().transpose().into_data(),
            case,
            "A",
        );
        expect_matrix(summary.gram(), case, "S");
        expect_matrix(summary.cross(), case, "G0");
    }
}
