INTERFACE_VERSION: int
c_api: object
