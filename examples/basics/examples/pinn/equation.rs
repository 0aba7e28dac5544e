//! The equations: their networks, points, residuals and exact solutions.

use std::f64::consts::PI;

use burn::module::{Initializer, Module, Param};
use burn::nn::Linear;
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_curvature::{InputDerivatives, model_output};
use clap::ValueEnum;

/// Burgers' viscosity.
const VISCOSITY: f64 = 0.01 / PI;

/// The real root of p³ = p + 1.
const PLASTIC: f64 = 1.324_717_957_244_746;

/// An equation for u(x, y) on a rectangle.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Equation {
    /// −Δu = 2π²·sin πx·sin πy on the unit square, with u = 0 on its edge. In f32.
    Poisson,
    /// u_t + u·u_x = 0.01/π·u_xx from u = −sin πx, which steepens into a shock. In f64.
    Burgers,
    /// u_tt = 4·u_xx for a string that starts at rest from sin πx + ½·sin 3πx. In f64.
    Wave,
}

/// Points inside the rectangle, and on its edge where the network does not hold the values itself.
pub type Points = (Tensor<2>, Option<Tensor<2>>);

#[derive(Module, Debug)]
pub struct Network {
    layers: Vec<Linear>,
}

impl Equation {
    /// The widths of the tanh network.
    pub fn widths(self) -> &'static [usize] {
        match self {
            Self::Poisson => &[2, 20, 20, 1],
            Self::Burgers => &[2, 20, 20, 20, 20, 1],
            Self::Wave => &[2, 24, 24, 24, 1],
        }
    }

    /// The wall time of a run, unless another is asked for.
    pub fn seconds(self) -> f64 {
        if self == Self::Poisson { 3.0 } else { 60.0 }
    }

    /// Weights from the device's generator, and biases of zero.
    pub fn network(self, device: &Device) -> Network {
        let layer = |pair: &[usize]| {
            let glorot = Initializer::XavierNormal { gain: 1.0 };
            let weight = glorot.init_with([pair[0], pair[1]], Some(pair[0]), Some(pair[1]), device);
            Linear {
                weight: Param::from_tensor(weight.val().detach().cast(self.dtype()).detach()),
                bias: Some(Param::from_tensor(Tensor::zeros([pair[1]], (device, self.dtype())))),
            }
        };
        Network { layers: self.widths().windows(2).map(layer).collect() }
    }

    /// The points that are trained on.
    pub fn points(self, device: &Device) -> Points {
        // Roberts' sequence, which fills a rectangle more evenly than random points do.
        let draw = |index: u32, left: f64, right: f64| {
            let [x, t] = [1, 2].map(|power| (0.5 + f64::from(index) / PLASTIC.powi(power)).fract());
            [left + (right - left) * x, t]
        };
        let (inside, edge): (Vec<_>, Vec<_>) = match self {
            Self::Poisson => self.grid(24).partition(|it| it.iter().all(|it| it.fract() != 0.0)),
            // Three in eight lie near the shock.
            Self::Burgers => {
                let reach = |index| if index < 1500 { 0.05 } else { 1.0 };
                (
                    (0..4000).map(|index| draw(index, -reach(index), reach(index))).collect(),
                    Vec::new(),
                )
            }
            Self::Wave => ((0..2000).map(|index| draw(index, 0.0, 1.0)).collect(), Vec::new()),
        };
        (self.tensor(&inside, device), (!edge.is_empty()).then(|| self.tensor(&edge, device)))
    }

    /// The network's u. Burgers and the wave have their initial and boundary values built in.
    fn forward(self, network: &Network, points: Tensor<2>) -> Tensor<2> {
        let [x, t] = [0, 1].map(|axis| points.clone().narrow(1, axis, 1));
        let input = match self {
            Self::Burgers => Tensor::cat(vec![x.clone(), t.clone() * 2.0 - 1.0], 1),
            _ => points * 2.0 - 1.0,
        };
        let (last, hidden) = network.layers.split_last().expect("a network has layers");
        let free = last.forward(hidden.iter().fold(input, |it, layer| layer.forward(it).tanh()));
        let sine = |waves: f64| (x.clone() * (waves * PI)).sin();
        match self {
            Self::Poisson => free,
            Self::Burgers => free * (t * (-x.clone().square() + 1.0)) - sine(1.0),
            Self::Wave => {
                let bump = t.square() * x.clone() * (-x.clone() + 1.0) * 4.0;
                free * bump + sine(1.0) + sine(3.0) * 0.5
            }
        }
    }

    /// The mean square of the residual, and of u on the edge.
    pub fn loss(self, network: &Network, (inside, edge): Points) -> Tensor<1> {
        let u = InputDerivatives::new(network, inside.clone(), |it, at| self.forward(it, at));
        let mut u = u.expect("the network can be recorded");
        let mut by = |axes: &[usize]| u.partial(axes).expect("its layers have rules");
        let residual = match self {
            Self::Poisson => {
                by(&[0, 0]) + by(&[1, 1]) + (inside * PI).sin().prod_dim(1) * (2.0 * PI * PI)
            }
            Self::Burgers => by(&[1]) + by(&[]) * by(&[0]) - by(&[0, 0]) * VISCOSITY,
            Self::Wave => by(&[1, 1]) - by(&[0, 0]) * 4.0,
        };
        let terms = edge.map(|edge| self.forward(network, edge)).into_iter().chain([residual]);
        let squares = terms.map(|term| model_output(term).square().mean());
        squares.reduce(Tensor::add).expect("there is a residual")
    }

    /// The L2 error of u on a grid of other points, relative to the exact solution.
    pub fn error(self, network: &Network) -> anyhow::Result<f64> {
        let points: Vec<_> = self.grid(201).collect();
        let at = self.tensor(&points, &network.devices()[0].clone().inner());
        let found = self.forward(&network.valid(), at).try_into_vec_as::<f64>()?;
        let pairs = points.iter().map(|point| self.exact(*point)).zip(found);
        let sums = pairs.fold([0.0; 2], |[errors, squares], (exact, found)| {
            [errors + (found - exact).powi(2), squares + exact * exact]
        });
        Ok((sums[0] / sums[1]).sqrt())
    }

    fn exact(self, [x, t]: [f64; 2]) -> f64 {
        let mode = |waves: f64| (waves * PI * x).sin() * (2.0 * waves * PI * t).cos();
        match self {
            Self::Poisson => (PI * x).sin() * (PI * t).sin(),
            Self::Wave => mode(1.0) + 0.5 * mode(3.0),
            // The Cole-Hopf integral: a mean of −sin π(x − η) under a Gaussian, reweighted.
            Self::Burgers => {
                let sums = (-260..=260).fold([0.0; 2], |[above, below], node| {
                    let z = f64::from(node) / 20.0;
                    let angle = PI * (x - z * (4.0 * VISCOSITY * t).sqrt());
                    let weight = (-z * z - angle.cos() / (2.0 * PI * VISCOSITY)).exp();
                    [above - weight * angle.sin(), below + weight]
                });
                sums[0] / sums[1]
            }
        }
    }

    /// The corners of `cells` × `cells` equal parts of the rectangle.
    fn grid(self, cells: u32) -> impl Iterator<Item = [f64; 2]> {
        let share = move |index| f64::from(index) / f64::from(cells);
        let left = if self == Self::Burgers { -1.0 } else { 0.0 };
        (0..=cells)
            .flat_map(move |i| (0..=cells).map(move |j| [left + (1.0 - left) * share(i), share(j)]))
    }

    fn tensor(self, points: &[[f64; 2]], device: &Device) -> Tensor<2> {
        let data = TensorData::new(points.as_flattened().to_vec(), [points.len(), 2]);
        Tensor::from_data(data, (device, self.dtype()))
    }

    fn dtype(self) -> DType {
        if self == Self::Poisson { DType::F32 } else { DType::F64 }
    }
}
