//! Trains on a `burn-remote` device, and checks the result against the same run in this process.

use std::net::TcpListener;

use anyhow::{Result, ensure};
use burn::module::Param;
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn::remote::RemoteHost;
use burn::server::{RemoteServer, WebSocketTransport};
use burn_nystrom::{NystromConfig, SketchConfig, SketchSize, StepReport};

const STEPS: usize = 30;

/// The two weight matrices of a tanh network.
type Model = [Param<Tensor<2>>; 2];

fn loss([hidden, head]: &Model, (inputs, targets): (Tensor<2>, Tensor<2>)) -> Tensor<1> {
    (inputs.matmul(hidden.val()).tanh().matmul(head.val()) - targets).square().mean()
}

/// Scattered values that are the same on every device.
fn matrix(shape: [usize; 2], device: &Device) -> Tensor<2> {
    let values = (0..shape[0] * shape[1]).map(|index| ((index * index + 1) as f32).sin());
    Tensor::from_data(TensorData::new(values.collect(), shape), device)
}

/// The report of each step. Halfway, the optimizer's state is saved and loaded again.
fn train(device: Device) -> Result<Vec<StepReport>> {
    let device = device.autodiff();
    let inputs = matrix([32, 3], &device);
    let batch = (inputs.clone(), inputs.sum_dim(1).sin());
    let mut model = [[3, 8], [8, 1]].map(|shape| Param::from_tensor(matrix(shape, &device)));
    let config = NystromConfig::new().with_require_curvature(true);
    let sketch = SketchConfig { size: SketchSize::Count(4), ..config.sketch };
    let config = config.with_sketch(sketch);
    let mut optimizer = config.init();
    let mut reports = Vec::new();
    for step in 0..STEPS {
        if step == STEPS / 2 {
            optimizer = config.init().load_record(optimizer.to_record())?;
        }
        let loss = optimizer.forward(&model, batch.clone(), loss);
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(0.05, &model, grads)?;
        reports.push(optimizer.report()?);
    }
    Ok(reports)
}

fn main() -> Result<()> {
    // Burn's default transport would listen on every interface and use public relays.
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = format!("ws://{}", listener.local_addr()?);
    let transport = WebSocketTransport::from_listener(listener);
    std::thread::spawn(|| RemoteServer::new([Device::flex()]).serve(transport));

    let remote = train(Device::remote_options(&RemoteHost::websocket(&address)).init()?)?;
    let local = train(Device::flex())?;
    for (remote, local) in remote.iter().zip(&local) {
        let agree = (remote.loss / local.loss - 1.0).abs() < 1e-3 && remote.rank > 0;
        ensure!(agree, "the remote step {remote:?} differs from the local {local:?}");
    }
    let (first, last) = (remote[0].loss, remote[STEPS - 1].loss);
    ensure!(last < first / 2.0, "the loss went from {first} only to {last}");
    println!("{STEPS} steps on {address}: loss {first:.4} to {last:.4}, as on the local device");
    Ok(())
}
