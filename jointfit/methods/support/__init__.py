"""What several methods have in common. Each module beside this folder is one method."""
