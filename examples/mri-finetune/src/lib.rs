//! Fine-tunes ResNet-18 on brain MRI images with Nyström-Newton.
