//! The whole job, on a tiny network and generated images.

use std::fs;

use burn::tensor::TensorData;
use mri_finetune::{Args, Method, Report, Run, Stage, predict, run};
use serde_json::Value;

use crate::common::{
    Workspace, assert_fails, head, save, tiny_resnet, variable, write_safetensors,
};

fn find(report: &Report, stage: Stage, method: Method) -> &Run {
    report.runs.iter().find(|run| (run.stage, run.optimizer) == (stage, method)).unwrap()
}

#[test]
fn every_optimizer_trains_and_only_fine_tuning_moves_the_backbone() {
    let workspace = Workspace::new(&["no", "yes"], 20);
    let report = run(&workspace.args("")).unwrap();
    assert_eq!(report.runs.len(), 11 + 4);

    let newton = find(&report, Stage::Head, Method::Newton);
    for run in &report.runs {
        assert!(run.training.loss < 2f64.ln(), "{run:?}");
        assert_eq!(run.training.backbone_change > 0.0, run.stage == Stage::Finetune, "{run:?}");
    }
    for method in
        [Method::Gd, Method::Lbfgs, Method::Ngd, Method::Ngd1, Method::Ngd2, Method::Nystrom]
    {
        let run = find(&report, Stage::Head, method);
        assert!((run.training.loss - newton.training.loss).abs() < 1e-5, "{run:?}");
    }
    assert!(find(&report, Stage::Finetune, Method::Nystrom).training.loss < newton.training.loss);

    let json = fs::read(workspace.path("out/report.json")).unwrap();
    let json: Value = serde_json::from_slice(&json).unwrap();
    assert!(json["synthetic"] == false && json["images"] == 40 && json["version"] == 1);
    let first = &json["runs"][0];
    assert!(
        first["backend"] == "cpu" && first["stage"] == "head" && first["optimizer"] == "newton"
    );
    for key in ["split", "loss", "seconds", "backbone_change"] {
        assert!(first[key].is_number(), "{key}");
    }
    let counts = ["tp", "tn", "fp", "fn"].map(|key| first[key].as_u64().unwrap() as usize);
    assert_eq!(Some(counts), newton.confusion.binary());
}

#[test]
fn the_saved_model_alone_reproduces_the_test_predictions_of_three_classes() {
    for options in ["--stage head", "--unfreeze 1", "--unfreeze 4"] {
        let workspace = Workspace::new(&["a&b", "b", "猫"], 6);
        let report =
            run(&workspace.args(&format!("--optimizer nystrom --work 6 {options}"))).unwrap();
        assert!(report.to_string().contains("猫"));
        assert!(
            fs::read_to_string(workspace.path("out/confusion.svg")).unwrap().contains("a&amp;b")
        );
        fs::remove_file(workspace.path("weights.safetensors")).unwrap();

        let args = Args { predict: vec![workspace.path("data")], ..workspace.args("") };
        let (predictions, expected) =
            (predict(&args).unwrap(), report.model.unwrap().test_predictions);
        assert_eq!((predictions.len(), expected.len()), (18, 5));
        for expected in expected {
            let found = predictions.iter().find(|it| it.file == expected.file).unwrap();
            assert_eq!(found.class, expected.class);
            assert!((found.probability - expected.probability).abs() < 1e-4);
        }
    }
}

#[test]
fn the_seed_fixes_everything_and_test_images_have_no_say() {
    let workspace = Workspace::new(&["no", "yes"], 6);
    let train = |options: &str| {
        let common = "--split random --work 4 --optimizer nystrom,nsgd,kernel";
        run(&workspace.args(&format!("{common} {options}"))).unwrap()
    };
    let losses = |report: &Report| Vec::from_iter(report.runs.iter().map(|run| run.training.loss));
    let (first, repeated) = (train(""), losses(&train("--splits 2")));
    assert_eq!(losses(&first), repeated[..5]);
    assert_ne!(losses(&first), repeated[5..]);
    assert_ne!(losses(&first), losses(&train("--seed 1")));

    for (number, test) in (0..).zip(&first.model.as_ref().unwrap().test_predictions) {
        save(&head(number), &test.file);
    }
    assert_eq!(losses(&first), losses(&train("")));
}

#[test]
fn a_training_set_too_large_for_one_block_is_streamed() {
    let workspace = Workspace::new(&["no", "yes"], 200);
    let report = run(&workspace.args("--optimizer nystrom --split random")).unwrap();
    let [head, finetune] = &report.runs[..] else { panic!("{report}") };
    assert!((0.5..1.0).contains(&(finetune.training.loss / head.training.loss)), "{report}");
}

#[test]
fn an_optimizer_that_diverges_is_left_out_and_the_others_go_on() {
    let workspace = Workspace::new(&["no", "yes"], 6);
    // The same network, with tiny last weights under a huge gain, bears no fixed rate.
    let sharpen = |(name, data): (String, TensorData)| match &name[..] {
        "layer3.1.conv2.weight" => (
            name,
            TensorData::new(data.iter::<f32>().map(|it| it * 1e-6).collect(), data.shape().clone()),
        ),
        "layer3.1.bn2.weight" => (name, TensorData::full(data.shape().clone(), 1e6f32)),
        _ => (name, data),
    };
    write_safetensors(
        &workspace.path("weights.safetensors"),
        &tiny_resnet().into_iter().map(sharpen).collect(),
    );
    let report =
        run(&workspace.args("--stage finetune --optimizer sgd,nystrom --splits 2")).unwrap();
    let finished: Vec<_> = report.runs.iter().map(|run| (run.optimizer, run.split)).collect();
    assert_eq!(finished, [(Method::Nystrom, 0), (Method::Nystrom, 1)]);
    assert!(workspace.path("out/model.bpk").exists());
}

#[test]
fn requests_that_cannot_be_met_fail_before_training() {
    let workspace = Workspace::new(&["no", "yes"], 3);
    assert_fails(
        run(&workspace.args("--stage finetune --optimizer ngd")),
        &["ngd", "--stage head"],
    );
    assert_fails(predict(&workspace.args("--predict a.png")), &["no model", "--out"]);
    fs::write(workspace.path("out"), "a file").unwrap();
    assert_fails(run(&workspace.args("")), &["cannot write to", "out"]);
}

#[cfg(any(feature = "ndarray", feature = "wgpu"))]
fn assert_agrees_with_the_cpu(backend: &str) {
    let workspace = Workspace::new(&["no", "yes"], 4);
    let on = |backend: &str| {
        let stages =
            ["head --optimizer nystrom,kernel", "finetune --optimizer nystrom,nsgd --work 4"];
        let args =
            stages.map(|stage| workspace.args(&format!("--backend {backend} --stage {stage}")));
        Vec::from_iter(args.iter().flat_map(|args| run(args).unwrap().runs))
    };
    let (ours, cpu) = (on(backend), on("cpu"));
    assert_eq!((ours.len(), cpu.len()), (4, 4));
    for (ours, cpu) in ours.iter().zip(&cpu) {
        assert_eq!((&ours.backend[..], &ours.confusion), (backend, &cpu.confusion));
        assert!((ours.training.loss / cpu.training.loss - 1.0).abs() < 1e-3, "{ours:?} {cpu:?}");
    }
}

#[test]
#[cfg(feature = "ndarray")]
fn ndarray_agrees_with_the_cpu() {
    assert_agrees_with_the_cpu("ndarray");
}

#[test]
#[cfg(feature = "wgpu")]
#[ignore = "needs a WGPU adapter"]
fn wgpu_agrees_with_the_cpu() {
    assert_agrees_with_the_cpu("wgpu");
}

#[test]
#[ignore = "needs MRI_DATA_DIR and RESNET18_WEIGHTS"]
fn fine_tuning_on_the_mri_set_uses_curvature_and_ends_below_the_head() {
    let workspace = Workspace::new(&[], 0);
    let (data, weights) = (Some(variable("MRI_DATA_DIR")), Some(variable("RESNET18_WEIGHTS")));
    let report = run(&Args { data, weights, ..workspace.args("--optimizer nystrom") }).unwrap();
    let [head, finetune] = &report.runs[..] else { panic!("{report}") };
    assert!(finetune.training.products > 0 && finetune.training.backbone_change > 0.01, "{report}");
    assert!(finetune.training.loss < 0.95 * head.training.loss, "{report}");
    assert!(finetune.confusion.accuracy() > 0.75, "{report}");
}
