"""Models made of models: averaging, stacking, the comparison, stability and augmentation."""
