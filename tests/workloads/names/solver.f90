module solver
  implicit none
  private
  public :: relax
contains
  pure real function blend(a, b)
    real, intent(in) :: a, b
    blend = sqrt(a * a + b) / 2
  end function

  subroutine relax(cells)
    real, intent(inout) :: cells(:)
    integer :: i
    do i = 2, size(cells)
      cells(i) = blend(cells(i - 1), cells(i))
    end do
  end subroutine
end module

program main
  use solver
  real :: cells(1000)
  call random_number(cells)
  call relax(cells)
  print *, cells(1000)
end program
