"""What a script is written with, and finding a recipe's stages and settings."""
