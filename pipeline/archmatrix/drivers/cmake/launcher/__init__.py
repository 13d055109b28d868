"""The program put before every compile and link. It imports little, as it starts once for each."""
