//! The kernel feature map as a module, under a head that the optimizer trains.

use burn::module::Module;
use burn::nn::{Linear, LinearConfig, loss::CrossEntropyLossConfig};
use burn::tensor::{Device, Int, Tensor};
use burn_nystrom_kernel::{FeatureMap, Kernel, LandmarksConfig};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

#[derive(Module, Debug)]
struct Classifier {
    features: FeatureMap,
    head: Linear,
}

impl Classifier {
    fn forward(&self, inputs: Tensor<2>) -> Tensor<2> {
        self.head.forward(self.features.forward(inputs))
    }
}

/// Points in a square, labelled by whether they lie in a disc, which no straight line separates.
fn disc(seed: u64, device: &Device) -> (Tensor<2>, Tensor<1, Int>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let points: [[f32; 2]; 400] =
        std::array::from_fn(|_| [(); 2].map(|()| rng.random_range(-1.0..1.0)));
    let labels = points.map(|[x, y]| i32::from(x.hypot(y) < 0.8));
    (Tensor::from_data(points, device), Tensor::from_data(labels, device))
}

#[test]
fn the_optimizer_trains_a_head_on_kernel_features() -> anyhow::Result<()> {
    train_head(Kernel::Gaussian { beta: 5.0 })?;
    // This map takes its distances in f64, inside an f32 model.
    train_head(Kernel::Exponential { beta: 2.0 })
}

fn train_head(kernel: Kernel) -> anyhow::Result<()> {
    let device = Device::flex().autodiff();
    let (training, (inputs, labels)) = (disc(0, &device), disc(1, &device));
    let landmarks = LandmarksConfig::new(16).init(&training.0)?;
    let features = FeatureMap::new(kernel, &landmarks, &device)?;
    let head =
        LinearConfig::new(16, 2).with_initializer(burn::nn::Initializer::Zeros).init(&device);

    let model = Classifier { features: features.clone(), head };
    let solution = burn_nystrom::minimize(model, &training, |model, (inputs, labels)| {
        let criterion = CrossEntropyLossConfig::new().init(&inputs.device());
        let penalty = model.head.weight.val().square().sum() * 1e-4;
        criterion.forward(model.forward(inputs), labels) + penalty
    })?;

    let classes = solution.model.forward(inputs.clone()).argmax(1).reshape([-1]);
    let accuracy: f32 = classes.equal(labels).float().mean().into_scalar();
    assert!(accuracy > 0.9, "accuracy {accuracy} after {:?}", solution.outcome);
    // Only the head has moved.
    let after = solution.model.features.forward(inputs.clone());
    assert_eq!(after.into_data(), features.forward(inputs).into_data());
    Ok(())
}
