"""The Mandelbrot set in complex numbers, with a thread for each pixel."""

import numpy as np

from tilekit import simt


def escape_time(c, limit):
    z = 0j
    for step in range(limit):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            return step
    return limit


escape_time_in_kernel = simt.jit(device=True)(escape_time)


@simt.jit
def mandelbrot(image, corner, pitch, limit):
    x, y = simt.grid(2)
    if y < image.shape[0] and x < image.shape[1]:
        image[y, x] = escape_time_in_kernel(corner + complex(x * pitch, y * pitch), limit)


def main():
    image, corner, pitch = np.empty((24, 24), np.int32), -2 - 1.5j, 0.125
    mandelbrot[(2, 2), (16, 16)](image, corner, pitch, 20)
    expected = [escape_time(corner + complex(x, y) * pitch, 20) for y, x in np.ndindex(24, 24)]
    np.testing.assert_array_equal(image.ravel(), expected)
    print("the escape times of 24 x 24 points match Python")


if __name__ == "__main__":
    main()
