//! The same product wherever it runs.

use crate::models::{Mlp, ResNet, labelled};
use crate::oracle::{Oracle, device};
use burn::tensor::Device;
use burn_curvature::Objective;
use support::Backend;

fn check_mlp(other: &Device, rows: usize) {
    let (model, batch) = (Mlp::new(&device()), labelled([rows, 4], &device()));
    let there = labelled([rows, 4], other);
    let objective = Objective::new(&Mlp::new(other), &there, Mlp::loss).unwrap();
    let error = Oracle::new(&model, &batch, &Mlp::loss).error_of(&objective).unwrap();
    assert!(error < 1e-4, "relative error {error:e}");
}

fn check_resnet(other: &Device) {
    let (model, batch) = (ResNet::new(&device()), labelled([4, 2, 6, 6], &device()));
    let there = labelled([4, 2, 6, 6], other);
    let objective = Objective::new(&ResNet::new(other), &there, ResNet::loss).unwrap();
    let error = Oracle::new(&model, &batch, &ResNet::loss).error_of(&objective).unwrap();
    assert!(error < 1e-4, "relative error {error:e}");
}

#[test]
fn ndarray() {
    let ndarray = Backend::Ndarray.device().unwrap().autodiff();
    check_mlp(&ndarray, 7);
    check_mlp(&ndarray, 40_000);
    check_resnet(&ndarray);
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
fn wgpu_residual_network() {
    check_resnet(&Backend::Wgpu.device().unwrap().autodiff());
}
