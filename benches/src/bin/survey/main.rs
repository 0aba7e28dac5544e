//! Times the libraries' entry points on small and large inputs, the first call included.

mod curvature;
mod kernel;
mod networks;
mod optimizers;
mod sheet;

use clap::{Parser, ValueEnum};
use networks::{Kind, Workload};
use sheet::Sheet;
use support::Backend;

/// Times the libraries' entry points. Each cell is the warm time and the first, in milliseconds.
#[derive(Parser)]
struct Arguments {
    /// Where to compute.
    #[arg(long, default_value_t = Backend::Cpu)]
    backend: Backend,
    /// The sizes of input [default: both]
    #[arg(long, value_delimiter = ',')]
    size: Vec<Size>,
    /// The networks for curvature and optimizers [default: all]
    #[arg(long, value_delimiter = ',')]
    network: Vec<Kind>,
    /// Time only the rows whose names contain this text.
    #[arg(long, default_value = "")]
    only: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Size {
    Small,
    Large,
}

impl Size {
    fn pick<T>(self, small: T, large: T) -> T {
        if self == Self::Small { small } else { large }
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn main() -> anyhow::Result<()> {
    let Arguments { backend, size, network, only } = Arguments::parse();
    let device = backend.device()?;
    for &size in or_all(&size) {
        let mut sheet = Sheet::new(format!("{size:?} networks"), &device, &only);
        for &kind in or_all(&network) {
            sheet.start_column(format!("{kind:?}"));
            let workload = Workload::new(kind, size, &device.clone().autodiff());
            curvature::products(&mut sheet, &workload)?;
            optimizers::steps(&mut sheet, &workload)?;
        }
        print!("{sheet}");
    }
    if !network.is_empty() {
        return Ok(());
    }
    for (title, survey) in [
        ("Input derivatives", curvature::input_derivatives as fn(&mut Sheet, Size) -> _),
        ("Kernel summaries", kernel::summaries),
    ] {
        let mut sheet = Sheet::new(title, &device, &only);
        or_all(&size).iter().try_for_each(|&size| survey(&mut sheet, size))?;
        print!("{sheet}");
    }
    Ok(())
}
