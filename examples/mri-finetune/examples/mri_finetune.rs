//! Fine-tunes ResNet-18 on brain MRI images with Nyström-Newton. See `docs/mri.md`.

use std::process::ExitCode;

use clap::Parser;
use mri_finetune::{Args, DISCLAIMER, Prediction, predict, run};

fn main() -> ExitCode {
    let args = Args::parse();
    let results = if args.predict.is_empty() {
        run(&args).map(|report| format!("{report}Results are in {}.", args.out.display()))
    } else {
        predict(&args).map(|predictions| Prediction::table(&predictions).to_string())
    };
    match results {
        Ok(results) => {
            println!("{results}\n{DISCLAIMER}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
