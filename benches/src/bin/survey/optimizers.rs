//! The entry points of `burn-nystrom`.

use anyhow::{Ok, Result};
use benches::Stepper;
use burn_nystrom::{
    LayerNystromConfig, MinimizerConfig, NystromConfig, Probes, SketchConfig, SketchSize,
};

use crate::networks::{Network, Workload};
use crate::sheet::Sheet;

const RATE: f64 = 1e-3;

pub fn steps(sheet: &mut Sheet, Workload { model, batch }: &Workload) -> Result<()> {
    let columns = SketchConfig::new(SketchSize::Count(8), Probes::Columns);
    for (name, config) in [
        ("`minimize`, 30 gradients' work", MinimizerConfig::new().with_budget(Some(30.0))),
        ("NGD1, 1 step of 8 columns", {
            MinimizerConfig::ngd1().with_sketch(Some(columns)).with_max_steps(1)
        }),
    ] {
        sheet.time(name, || config.init().minimize(model.clone(), batch, Network::loss))?;
    }

    let always = NystromConfig::new().with_refresh_interval(1).with_calm_refresh_interval(1);
    let always = always.with_sketch(SketchConfig { probes: Probes::Gaussian, ..columns });
    let nsgd = NystromConfig::nsgd().with_sketch(columns).with_refresh_interval(1);
    let layered =
        |interval| Stepper::Burn(LayerNystromConfig::new().with_refresh_interval(interval).init());
    let mut steppers = [
        ("Burn's Adam, 1 step", Stepper::adam()),
        ("`LayerNystrom` between refreshes", layered(20)),
        ("`LayerNystrom` with a refresh", layered(1)),
        ("`step` between sketches", Stepper::nystrom(&NystromConfig::new())),
        ("`step` with a sketch of 8", Stepper::nystrom(&always)),
        ("`step`, NSGD with 8 columns", Stepper::nystrom(&nsgd)),
    ];
    for (name, stepper) in &mut steppers {
        let mut trained = Some(model.clone());
        let mut step = || {
            let model = trained.take().expect("no step has failed");
            trained = Some(stepper.step(RATE, model, batch.clone(), Network::loss)?);
            Ok(())
        };
        // Each of its first ten steps refreshes.
        if name.contains("between") && sheet.wants(name) {
            (0..10).try_for_each(|_| step())?;
        }
        sheet.time(name, step)?;
    }

    let (folder, mut stepper) = (tempfile::tempdir()?, Stepper::nystrom(&always));
    let path = folder.path().join("state.bpk");
    stepper.step(RATE, model.clone(), batch.clone(), Network::loss)?;
    let Stepper::Nystrom(optimizer) = stepper else { unreachable!("it is ours") };
    sheet.time("`save` and `load`", || {
        optimizer.save(&path).and_then(|()| always.init().load(&path))
    })
}
