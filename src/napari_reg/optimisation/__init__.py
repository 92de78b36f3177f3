"""The numerical work behind the stages. Everything here sees both images in the fixed world."""
