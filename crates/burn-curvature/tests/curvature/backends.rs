//! The same product wherever it runs.

use crate::models::{Mlp, ResNet, labelled};
use crate::oracle::{Oracle, cast, curved, device, host, indices, random, relative_error, seeded};
use burn::module::Module;
use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, EmbeddingConfig};
use burn::tensor::{DType, Device, Int, Tensor};
use burn_curvature::{Batch, Objective, Operator, algebra::long_matmul};
use burn_nystrom_device::Profile;
use support::Backend;

/// Checks what `make` gives on `other` against the oracle for what it gives on Flex.
fn check<M: Module, B: Batch>(
    make: impl Fn(&Device) -> (M, B),
    loss: fn(&M, B) -> Tensor<1>,
    other: &Device,
) {
    let (here, there) = (make(&device()), make(other));
    let objective = Objective::new(&there.0, &there.1, loss).unwrap();
    let error = Oracle::new(&here.0, &here.1, &loss).error_of(&objective).unwrap();
    assert!(error < 1e-4, "relative error {error:e}");
}

fn check_mlp(other: &Device, rows: usize) {
    check(|device| (Mlp::new(device), labelled([rows, 4], device)), Mlp::loss, other);
}

fn check_resnet(other: &Device) {
    check(|device| (ResNet::new(device), labelled([4, 2, 6, 6], device)), ResNet::loss, other);
}

/// Each shape of product, at a length that no number of parts divides.
fn check_long_products(other: &Device) {
    let run = |device: &Device, product: fn(Tensor<2>, Tensor<2>) -> Tensor<2>| {
        let (few, more) = (random([2, 200_003], 0, device), random([3, 200_003], 1, device));
        let inner = product(few, more.clone().transpose());
        let row = more.clone().narrow(0, 0, 1);
        let components = product(row.clone(), more.clone().transpose());
        [
            host(product(inner.clone(), more.clone())),
            host(product(components.clone(), more.clone())),
            host(product(more.clone(), row.transpose())),
            host(product(more.transpose(), components.clone().transpose())),
            host(components),
            host(inner),
        ]
    };
    for (got, want) in run(other, long_matmul).iter().zip(run(&device(), Tensor::matmul)) {
        assert!(relative_error(got, &want) < 1e-4);
    }
}

#[test]
fn long_products() {
    check_long_products(&device().without_autodiff());
    check_long_products(&Backend::Ndarray.device().unwrap());
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_long_products() {
    check_long_products(&Backend::Wgpu.device().unwrap());
}

#[test]
fn ndarray() {
    let ndarray = Backend::Ndarray.device().unwrap().autodiff();
    check_mlp(&ndarray, 7);
    check_mlp(&ndarray, 40_000);
    check_resnet(&ndarray);
}

/// Between the runs, threads swap their work and buffers hold other leftovers.
#[test]
fn results_repeat_bit_for_bit() {
    fn repeats<M: Module, B: Batch>(model: M, batch: B, loss: fn(&M, B) -> Tensor<1>) {
        let objective = Objective::new(&model, &batch, loss).unwrap();
        let run = |scale: f64| {
            let weights = objective.weights() * scale;
            let curvature = objective.curvature(&weights).unwrap();
            let vectors = random([3, curvature.dim()], 0, &curvature.device());
            [
                host(objective.evaluate(&weights).unwrap().gradient),
                host(curvature.apply(vectors).unwrap()),
                host(curvature.columns(&[0, 7, curvature.dim() - 1]).unwrap()),
            ]
        };
        let first = run(1.0);
        for scale in [0.5, f64::NAN] {
            run(scale);
            assert_eq!(run(1.0), first);
        }
    }
    repeats(Mlp::new(&device()), labelled([40_000, 4], &device()), Mlp::loss);
    repeats(ResNet::new(&device()), labelled([6, 2, 24, 24], &device()), ResNet::loss);
}

#[test]
fn gradient_checkpointing() {
    check_resnet(&device().gradient_checkpointing());
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_mlp_with_a_long_sum() {
    check_mlp(&Backend::Wgpu.device().unwrap().autodiff(), 4_201);
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_attention_with_masks_and_embeddings() {
    check_attention(&Backend::Wgpu.device().unwrap().autodiff());
}

/// A plain product or convolution would be off by 1e-3.
#[test]
fn under_tf32_the_loss_and_its_derivatives_keep_the_precision_of_f32() {
    fn check<M: Module, const D: usize>(
        make: fn(&Device) -> M,
        (x, y): (Tensor<D>, Tensor<1, Int>),
        loss: fn(&M, (Tensor<D>, Tensor<1, Int>)) -> Tensor<1>,
    ) {
        let (single, batch) =
            (cast(make(&device()), DType::F32), (x.clone().cast(DType::F32), y.clone()));
        let objective = Profile::CUDA.simulate(|| Objective::new(&single, &batch, loss).unwrap());
        let error = Oracle::new(&make(&device()), &(x, y), &loss).error_of(&objective).unwrap();
        assert!(error < 5e-5, "relative error {error:e}");
    }
    check(Mlp::new, labelled([4_201, 4], &device()), Mlp::loss);
    check(ResNet::new, labelled([4, 2, 6, 6], &device()), ResNet::loss);
}

/// With so few batches, attention's are cut up.
#[test]
fn the_paths_of_a_gpu() {
    let mut few_batches = Profile::GPU;
    few_batches.most_batches = 3;
    few_batches.simulate(|| {
        check_long_products(&device().without_autodiff());
        check_mlp(&device(), 4_201);
        check_attention(&device());
    });
}

#[test]
fn a_large_dropout_mask_on_a_gpu_follows_the_seed_and_keeps_its_share() {
    let model = burn::nn::DropoutConfig::new(0.25).init();
    let model = (model, burn::module::Param::from_tensor(Tensor::<1>::ones([1], &device())));
    let model = cast(model, DType::F32);
    let ones = Tensor::<2>::ones([400, 400], (&device(), DType::F32));
    let mean = |seed| {
        let config = burn_curvature::ObjectiveConfig::new().with_seed(seed);
        let objective = config.init(&model, &ones, |(dropout, scale), ones: Tensor<2>| {
            dropout.forward(ones * scale.val().unsqueeze()).mean()
        });
        let objective = objective.unwrap();
        host(objective.evaluate(&objective.weights()).unwrap().loss)[0]
    };
    let [first, again, other] = Profile::GPU.simulate(|| [0, 0, 1].map(mean));
    assert!(first == again && first != other && first != mean(0));
    assert!((first - 1.0).abs() < 0.006, "{first}");
}

fn check_attention(other: &Device) {
    let network = |device: &Device| {
        let encoder = TransformerEncoderConfig::new(4, 4, 2, 1).with_dropout(0.0).init(device);
        (seeded((EmbeddingConfig::new(5, 4).init(device), encoder)), indices([2, 3], 5, device))
    };
    let loss = |(table, encoder): &(Embedding, TransformerEncoder), tokens: Tensor<2, Int>| {
        let mask = generate_autoregressive_mask(2, 3, &tokens.device());
        let input = TransformerEncoderInput::new(table.forward(tokens)).mask_attn(mask);
        curved(encoder.forward(input).clamp(-0.5, 0.5).max_dim(1))
    };
    check(network, loss, other);
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_residual_network() {
    check_resnet(&Backend::Wgpu.device().unwrap().autodiff());
}
