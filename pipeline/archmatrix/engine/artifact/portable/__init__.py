"""What lets an artifact run on other machines, and beside other packages in one process."""
