"""These scripts run inside a cell. They import nothing from torchmatrix and run on Python 3.6."""
