//! The entry points of `burn-nystrom`.

use anyhow::{Ok, Result};
use burn::optim::{AdamConfig, GradientsParams};
use burn_nystrom::{MinimizerConfig, NystromConfig, SketchConfig, SketchSize};

use crate::networks::{Network, Workload};
use crate::sheet::Sheet;

const RATE: f64 = 1e-3;

pub fn steps(sheet: &mut Sheet, Workload { model, batch }: &Workload) -> Result<()> {
    let columns = SketchConfig::new().with_size(SketchSize::Count(8));
    for (name, config) in [
        ("`minimize`, 30 gradients' work", MinimizerConfig::new().with_budget(Some(30.0))),
        ("NGD1, 1 step of 8 columns", {
            MinimizerConfig::ngd1().with_sketch(Some(columns)).with_max_steps(1)
        }),
    ] {
        sheet.time(name, || config.init().minimize(model.clone(), batch, Network::loss))?;
    }

    let (mut adam, mut trained) = (AdamConfig::new().init(), model.clone());
    sheet.time("Burn's Adam, 1 step", || {
        let grads = GradientsParams::from_grads(trained.loss(batch.clone()).backward(), &trained);
        trained = adam.step(RATE, trained.clone(), grads);
        Ok(())
    })?;

    let always = NystromConfig::new().with_refresh_interval(1).with_calm_refresh_interval(1);
    let folder = tempfile::tempdir()?;
    for (name, config) in [
        ("`step` between sketches", NystromConfig::new()),
        ("`step` with a sketch", always),
        ("`step`, NSGD with 8 columns", {
            NystromConfig::nsgd().with_sketch(columns).with_refresh_interval(1)
        }),
    ] {
        let (mut optimizer, mut trained) = (config.init(), model.clone());
        sheet.time(name, || {
            let loss = optimizer.forward(&trained, batch.clone(), Network::loss);
            let grads = GradientsParams::from_grads(loss.backward(), &trained);
            trained = optimizer.step(RATE, &trained, grads)?;
            Ok(())
        })?;
        if config.refresh_interval > 1 {
            sheet.time("`save` and `load`", || {
                let path = folder.path().join("state.bpk");
                optimizer.save(&path).and_then(|()| config.init().load(&path))
            })?;
        }
    }
    Ok(())
}
