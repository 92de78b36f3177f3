"""Working copies of an image at any resolution."""


class Preparation: ...


class Pyramid: ...
