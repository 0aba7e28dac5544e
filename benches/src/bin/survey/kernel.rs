//! The entry points of `burn-nystrom-kernel`.

use anyhow::{Ok, Result};
use burn::tensor::{Distribution, Tensor, activation::softmax};
use burn_nystrom_kernel::{Bandwidth, Criterion, FeatureMap, Kernel, LandmarkMethod};
use burn_nystrom_kernel::{LandmarksConfig, NmfConfig, RidgeConfig, Summary, SummaryConfig};

use crate::{Size, sheet::Sheet};

pub fn summaries(sheet: &mut Sheet, size: Size) -> Result<()> {
    let shapes: &[_] = size.pick(&[(500, 6, 20)], &[(500_000, 3, 100), (12_000, 784, 800)]);
    shapes.iter().try_for_each(|&(rows, dim, count)| column(sheet, rows, dim, count))
}

fn column(sheet: &mut Sheet, rows: usize, dim: usize, count: usize) -> Result<()> {
    sheet.start_column(format!("{rows}×{dim}, M = {count}"));
    let device = sheet.device.clone();
    device.seed(0);
    let normal = |shape| Tensor::<2>::random(shape, Distribution::Normal(0.0, 1.0), &device);
    let inputs = normal([rows, dim]);
    let targets = softmax(inputs.clone().matmul(normal([dim, 5])), 1);

    let random = LandmarksConfig::new(count).with_method(LandmarkMethod::Random);
    for method in [LandmarkMethod::KMeansPlusPlus, LandmarkMethod::KMeans, LandmarkMethod::Random] {
        let config = random.clone().with_method(method);
        sheet.time(&format!("Landmarks, `{method:?}`"), || config.init(&inputs))?;
    }
    let landmarks = random.init(&inputs)?;
    sheet.time("`nearest_landmark`", || Bandwidth::nearest_landmark(&inputs, &landmarks))?;
    sheet.time("`nearest_neighbor`", || Bandwidth::nearest_neighbor(&inputs))?;

    let bandwidth = Bandwidth::nearest_landmark(&inputs, &landmarks)?;
    let summarize = |kernel| {
        SummaryConfig::new().with_kernel(Some(kernel)).summarize(&landmarks, &inputs, &targets)
    };
    let rate = bandwidth.median_distance().recip();
    for (name, kernel) in [
        ("Gaussian", bandwidth.kernel()),
        ("Exponential", Kernel::Exponential { beta: rate }),
        ("Periodic", Kernel::Periodic { beta: 1.0, frequency: 0.1 * rate }),
        ("Linear", Kernel::Linear),
        ("NormalizedLinear", Kernel::NormalizedLinear),
        ("Polynomial", Kernel::Polynomial { offset: 1.0, degree: 3.0 }),
    ] {
        sheet.time(&format!("`summarize`, `{name}`"), || summarize(kernel))?;
    }
    let data = || [(inputs.clone(), targets.clone())];
    let sweep = || SummaryConfig::new().sweep(&landmarks, &bandwidth.four_candidates(), data());
    sheet.time("`sweep`, 4 bandwidths", sweep)?;

    let summary = summarize(bandwidth.kernel())?;
    let ridge = |summary: &Summary| RidgeConfig::new(1e-3 * rows as f64).fit(summary);
    sheet.time("`merge`", || summary.clone().merge(&summary))?;
    sheet.time("Non-negative fit", || NmfConfig::new(5).fit(&summary))?;
    sheet.time("Signed fit", || NmfConfig::new(5).with_signed(true).fit(&summary))?;
    sheet.time("Ridge fit", || ridge(&summary))?;
    let model = ridge(&summary)?;
    sheet.time("`predict`", || model.predict(&inputs))?;
    let alone = std::slice::from_ref(&summary);
    sheet.time("`select` of 1", || Criterion::Accuracy.select(alone, ridge, &inputs, &targets))?;
    let map = FeatureMap::new(bandwidth.kernel(), &landmarks, &device)?;
    sheet.time("`FeatureMap::forward`", || Ok(map.forward(inputs.clone())))?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("summary.json");
    sheet.time("`save` and `load`", || summary.save(&path).and_then(|()| Summary::load(&path)))
}
