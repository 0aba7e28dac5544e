//! One batch's loss, run from its recording.

use super::factory::Compiled;
use super::linearization::Linearization;
use super::program::Program;
use super::{Cost, Evaluation, Sample, Term};
use crate::graph::{Node, Source};
use crate::raw::{self, Raw};
use crate::run::{Plan, Run, Table, Value, Values};
use crate::{Operator, Parameters, Result};
use burn::tensor::{DType, Device, Distribution, Tensor, TensorData};
use burn_nystrom_device::Profile;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use std::sync::Arc;

pub(super) struct Exact {
    pub program: Arc<Program>,
    pub parameters: Arc<Parameters>,
    pub memory_budget: usize,
    /// The values that depend on no weight.
    pub prepared: Values,
    rows: usize,
}

impl Exact {
    pub fn new(
        Compiled { program, constants }: Compiled,
        parameters: Arc<Parameters>,
        memory_budget: usize,
        batch: &[Raw],
        rows: usize,
        (seed, position): (u64, usize),
    ) -> Self {
        // A private generator leaves the device's own stream of random numbers where it was.
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(position as u64);
        let device = parameters.device();
        let inputs = program.bind(&program.prepare, |source, node| {
            let tensor = match source {
                Source::Constant(index) => constants[*index].clone(),
                Source::Batch(index) => raw::plain(batch[*index].clone()),
                Source::Random(distribution) => draw(*distribution, node, &mut generator, device),
                Source::Weight(_) | Source::Tangent(_) => unreachable!("these vary"),
            };
            Value::Plain(raw::convert(tensor, device, node.dtype))
        });
        let prepared = program.run(&[], &program.choose(None)).run(&program.prepare, inputs);
        Self { program, parameters, memory_budget, prepared, rows }
    }

    fn bind_weights(&self, plan: &Plan, weights: &Tensor<1>) -> Table {
        let weights = weights.clone().into_dispatch();
        self.program.bind(plan, |source, node| {
            let Source::Weight(slot) = source else {
                unreachable!("only weights are of this stage")
            };
            Value::Plain(self.parameters.slots()[*slot].extract(&weights, node.dtype))
        })
    }
}

impl Term for Exact {
    fn evaluate(&self, weights: &Tensor<1>) -> Evaluation {
        let program = &self.program;
        let blocks = program.gradient_blocks.as_ref().unwrap_or(&program.blocks);
        let (earlier, chosen) = ([&self.prepared], Vec::from_iter(0..blocks.ranges.len()));
        let run = Run { blocks, ..program.run(&earlier, &chosen) };
        let values = run.run(&program.evaluate, self.bind_weights(&program.evaluate, weights));
        let output = |id| run.output(&values, id).into_plain();
        Evaluation {
            loss: Tensor::from_dispatch(raw::cast(output(program.loss), self.parameters.dtype())),
            gradient: self.parameters.flatten(program.gradients.iter().map(|&id| output(id))),
        }
    }

    fn linearize(
        &self,
        weights: &Tensor<1>,
        sample: Option<Sample>,
    ) -> Result<Box<dyn Operator + '_>> {
        let program = &self.program;
        let products = program.products.as_deref().map_err(Clone::clone)?;
        let chosen = program.choose(sample);
        let inputs = self.bind_weights(&program.linearize, weights);
        let factors = program.run(&[&self.prepared], &chosen).run(&program.linearize, inputs);
        Ok(Box::new(Linearization { term: self, products, factors, chosen }))
    }

    fn cost(&self) -> Cost {
        self.program.cost(self.rows)
    }

    fn updates_statistics(&self) -> bool {
        self.program.updates_statistics
    }

    fn is_random(&self) -> bool {
        let source = |&id| self.program.graph.source(id);
        self.program.prepare.inputs.iter().any(|id| matches!(source(id), Some(Source::Random(_))))
    }
}

impl Program {
    pub fn bind(&self, plan: &Plan, mut value: impl FnMut(&Source, &Node) -> Value) -> Table {
        let source = |id| self.graph.source(id).expect("it is an input");
        plan.inputs.iter().map(|&id| (id, value(source(id), &self.graph.nodes[id]))).collect()
    }

    pub fn run<'a>(&'a self, earlier: &'a [&'a Values], chosen: &'a [usize]) -> Run<'a> {
        Run { graph: &self.graph, blocks: &self.blocks, machine: &self.machine, earlier, chosen }
    }

    /// The blocks of a sample, or all of them.
    fn choose(&self, sample: Option<Sample>) -> Vec<usize> {
        let count = self.blocks.ranges.len();
        match sample {
            Some(sample) if count > 0 => sample.choose(count, self.machine.threads()),
            _ => (0..count).collect(),
        }
    }
}

fn draw(
    distribution: Distribution,
    node: &Node,
    generator: &mut ChaCha8Rng,
    device: &Device,
) -> Raw {
    let shape = node.shape.clone();
    if node.dtype == DType::F32
        && let Some(values) =
            Profile::of(device).draw(raw::elements(&shape), distribution, generator, device)
    {
        return raw::reshape(values.into_dispatch(), &shape);
    }
    let data = match node.dtype {
        DType::F32 => TensorData::random::<f32, _, _>(shape, distribution, generator),
        DType::F64 => TensorData::random::<f64, _, _>(shape, distribution, generator),
        _ => TensorData::random::<i32, _, _>(shape, distribution, generator),
    };
    raw::from_data(data, device)
}
