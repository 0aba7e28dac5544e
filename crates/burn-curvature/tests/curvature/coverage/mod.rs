//! Every layer, activation, loss and differentiable operation of Burn against the oracle.

mod layers;
mod losses;
mod operations;

use crate::oracle::{Oracle, device, random, seeded};
use burn::module::{Module, Param};
use burn::tensor::{Shape, Tensor};
use burn_curvature::{Error, InputDerivatives, Objective};
use layers::Layer;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

/// Burn computes parts of these in `f32` whatever their input, which limits the oracle.
const IN_SINGLE_PRECISION: [&str; 3] = ["RmsNorm", "HardSigmoid", "HardSwish"];

/// A layer, and inputs that train too, so that tangents arrive from both sides.
#[derive(Module, Debug)]
pub struct Model {
    inputs: Vec<Param<Tensor<1>>>,
    layer: Layer,
}

pub struct Case {
    name: String,
    tolerance: f64,
    /// The relative error, or the refusal.
    run: Box<dyn Fn() -> Result<f64, Error>>,
    /// What `InputDerivatives` makes of the case, without and with a detached copy of it.
    detach: Box<dyn Fn() -> [Option<Error>; 2]>,
}

/// Gives a case its inputs, one at a time.
pub struct Inputs<'a>(std::slice::Iter<'a, Param<Tensor<1>>>);

impl Inputs<'_> {
    /// Values between -0.8 and 0.8.
    fn take<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        self.0.next().unwrap().val().reshape(shape)
    }
}

fn case(
    name: &str,
    shapes: &[&[usize]],
    layer: Layer,
    loss: impl Fn(&Layer, &mut Inputs) -> Tensor<1> + 'static,
) -> Case {
    let input = |shape: &&[usize]| {
        Param::from_tensor(random([Shape::from(*shape).num_elements()], 0, &device()))
    };
    let model = seeded(Model { inputs: shapes.iter().map(input).collect(), layer });
    let loss = move |model: &Model, ()| loss(&model.layer, &mut Inputs(model.inputs.iter()));
    let (step, tolerance) =
        if IN_SINGLE_PRECISION.contains(&name) { (2e-3, 1e-3) } else { (1e-6, 1e-6) };
    let loss = Rc::new(loss);
    let detach = {
        let (model, loss) = (model.clone(), loss.clone());
        move || {
            [false, true].map(|with_copy| {
                let found = InputDerivatives::new(&model, random([1], 0, &device()), |model, _| {
                    let value = loss(model, ());
                    // The copy is one of a thousand uses, so the count of paths has to be exact.
                    let uses = (0..10).fold(value.clone(), |sum, _| sum.clone() + sum);
                    if with_copy { uses + value.detach() } else { uses }
                });
                found.err()
            })
        }
    };
    let run = move || {
        let mut oracle = Oracle::new(&model, &(), &*loss);
        oracle.step = step;
        oracle.error_of(&Objective::new(&model, &(), &*loss)?)
    };
    Case { name: name.to_owned(), tolerance, run: Box::new(run), detach: Box::new(detach) }
}

/// `"name": |x: [2, 3], y: [3]| expression;` for each case without a layer.
macro_rules! cases {
    ($($name:literal: |$($input:ident: $shape:tt),+| $body:expr;)*) => {
        vec![$(
            super::case($name, &[$(&$shape),+], super::Layer::none(), |_, inputs| {
                $(let $input = inputs.take($shape);)+
                crate::oracle::curved($body)
            })
        ),*]
    };
}
use cases;

/// The rows of the manual's table of what has no exact curvature.
fn documented_refusals() -> Vec<(String, String)> {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/curvature.md"))
            .unwrap();
    let table = manual.lines().skip_while(|line| !line.starts_with("| No exact curvature")).skip(2);
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().replace('`', "")).collect();
        (cells[1].clone(), cells[2].clone())
    };
    table.take_while(|line| line.starts_with('|')).map(row).collect()
}

fn all() -> impl Iterator<Item = Case> {
    let tables = [layers::with_weights, layers::without_weights, losses::all, operations::all];
    tables.into_iter().flat_map(|table| table())
}

#[test]
fn a_detach_is_found_beside_any_operation_and_only_where_there_is_one() {
    // In training it mixes rows, and is refused for that.
    let cases = all().filter(|case| case.name != "BatchNorm");
    let is_right = |found: &[Option<Error>; 2]| {
        matches!(found, [None, Some(Error::PartlyDetached { .. })] | [Some(Error::ReadsValue), _])
    };
    let found = cases.map(|case| ((case.detach)(), case.name));
    let wrong: Vec<_> = found.filter(|(found, _)| !is_right(found)).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn everything_agrees_or_is_refused_as_the_manual_says() {
    let (mut wrong, mut refused) = (Vec::new(), Vec::new());
    for Case { name, tolerance, run, .. } in all() {
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(error)) if error < tolerance => {}
            Ok(Ok(error)) => wrong.push(format!("{name}: relative error {error:e}")),
            Ok(Err(Error::Unsupported { operation })) => {
                refused.push((name, format!("Unsupported: {operation}")))
            }
            Ok(Err(error)) => refused.push((name, format!("{error:?}"))),
            Err(_) => wrong.push(format!("{name}: panicked")),
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}, besides {refused:?}");
    assert_eq!(refused, documented_refusals());
}
