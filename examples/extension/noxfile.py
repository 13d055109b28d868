import archmatrix

archmatrix.register()
