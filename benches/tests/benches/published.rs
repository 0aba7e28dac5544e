//! The known optima and the published confusion matrices, on real data.

use std::{env, f64::consts::LN_2, ops::ControlFlow, path::Path};

use benches::race::{Contest, Task};
use benches::{Dataset, LinearProblem, Reading};
use burn::tensor::Device;
use burn_nystrom::{MinimizerConfig, Step};
use faer::ColRef;

/// The optima at λ = 1e-3 and 1e-5, on which Newton's method in f64 and scikit-learn agree.
const OPTIMA: [(&str, [f64; 2]); 3] = [
    ("mri-features", [0.096723098503, 0.090130477087]),
    ("adult", [0.326309319719, 0.322661361347]),
    ("w8a", [0.061388005963, 0.044043070978]),
];

/// A file standardised with its own statistics, as the method's authors do with their test file.
fn load(name: &str, part: &str) -> Dataset {
    let folder = env::var("TABULAR_DATA_DIR").expect("TABULAR_DATA_DIR is set");
    let path = |part| Path::new(&folder).join(format!("{name}.{part}.libsvm"));
    let data = Reading::default().read(&path("train"), Some(&path(part))).unwrap().test.unwrap();
    let scaling = data.scaling();
    data.scaled(&scaling).unwrap()
}

/// The first weights of a run in f32 that are within a relative gap of 1e-6, judged in f64.
fn solve(config: &MinimizerConfig, problem: &LinearProblem<'_>, optimum: f64) -> Vec<f64> {
    let gap = |weights: &_| (problem.score(weights).unwrap().loss - optimum) / (LN_2 - optimum);
    let observer = |step: &Step<'_>| match gap(step.weights) <= 1e-6 {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let solution =
        config.init().observe(observer).minimize(problem.start(), problem.data(), problem.loss());
    let weights = solution.unwrap().model.weight.val().reshape([-1]);
    assert!(gap(&weights) <= 1e-6, "gap {:e} with {config}", gap(&weights));
    weights.try_into_vec_as().unwrap()
}

#[test]
#[ignore = "needs TABULAR_DATA_DIR"]
fn the_judge_and_the_default_find_the_known_optima() {
    for (name, optima) in OPTIMA {
        let train = load(name, "train");
        for (penalty, optimum) in [1e-3, 1e-5].into_iter().zip(optima) {
            let problem = LinearProblem::new(&train, None, penalty, &Device::flex());
            assert!((problem.optimum().unwrap() - optimum).abs() < 1e-11, "{name}, {penalty}");
            solve(&MinimizerConfig::new(), &problem, optimum);
        }
    }
}

#[test]
#[ignore = "needs TABULAR_DATA_DIR"]
fn every_method_gives_the_published_confusion_matrices() {
    let (train, test) = (load("mri-features", "train"), load("mri-features", "test"));
    // At λ = 1e-3 one image sits on the boundary, so only the gap is checked.
    for (penalty, published) in
        [(1e-5, Some([39, 26, 4, 7])), (1e-3, None), (1.0, Some([39, 28, 2, 7]))]
    {
        let problem = LinearProblem::new(&train, None, penalty, &Device::flex());
        let optimum = problem.optimum().unwrap();
        for method in [
            MinimizerConfig::ngd,
            MinimizerConfig::ngd1,
            MinimizerConfig::ngd2,
            MinimizerConfig::new,
        ] {
            let scores = test.matrix() * ColRef::from_slice(&solve(&method(), &problem, optimum));
            let count = |(said, truth): (f64, f64)| {
                let pairs = scores.iter().zip(test.labels().iter());
                pairs.filter(|(score, label)| score.signum() == said && **label == truth).count()
            };
            let found = [(1.0, 1.0), (-1.0, -1.0), (1.0, -1.0), (-1.0, 1.0)].map(count);
            assert!(
                published.is_none_or(|it| it == found),
                "{found:?} at λ = {penalty}: {}",
                method()
            );
        }
    }
}
